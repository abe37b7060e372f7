package bus

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// FuzzResults checks that whatever the host accepts is bounded, can be written to
// the log, and has left the session's context as it was.
func FuzzResults(f *testing.F) {
	for _, seed := range []string{
		`{"result":{"estimatedTokens":1,"messages":[{"count":1},{"message":{"role":"user","content":"hi"}},{"from":1,"count":2}]}}`,
		`{"result":{"estimatedTokens":0,"messages":[{"message":{"role":"assistant","content":[{"type":"toolCall","id":"c","arguments":{}}]}}]}}`,
		`{"result":{"ok":true,"compacted":true,"result":{"summary":"s","sessionId":"next","details":[1]}}}`,
		`{"result":{"status":"duplicate","rollback":"r","hits":[{"text":"t","score":1e3}]}}`,
		`{"error":{"code":"fence","message":"no"}}`, `{"result":null}`, `[`,
	} {
		f.Add([]byte(seed))
	}
	newContext := func() []engine.Entry {
		return []engine.Entry{{ID: "a", Message: engine.NewMessage(engine.RoleUser, "one")}, {ID: "b"}, {ID: "c"}}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		plan := &protocol.Assembled{}
		for method, result := range map[protocol.Method]any{
			protocol.Assemble: plan, protocol.Compact: &engine.CompactResult{}, protocol.CommitTurn: &engine.CommitTurnResult{},
			protocol.PrepareSubagentSpawn: &engine.SubagentPreparation{}, protocol.Search: &engine.MemoryResult{},
		} {
			if decodeResult(method, text, result) != nil {
				continue
			}
			_, err := json.Marshal(result)
			require.NoError(t, err)
		}
		context := newContext()
		if result, err := expand(*plan, context, 1<<10); err == nil {
			require.LessOrEqual(t, len(result.Messages), len(context)+maxAddedMessages)
		}
		require.Equal(t, newContext(), context)
	})
}

func TestPlansThatLeaveTheContextAreRefused(t *testing.T) {
	for _, text := range []string{
		`{}`,
		`{"messages":[],"estimatedTokens":-1}`,
		`{"messages":[{}]}`,
		`{"messages":[{"from":-1,"count":1}]}`,
		`{"messages":[{"from":1,"count":2}]}`,
		`{"messages":[{"count":1},{"count":9223372036854775807}]}`,
	} {
		var result protocol.Assembled
		require.NoError(t, json.Unmarshal([]byte(text), &result))
		_, err := expand(result, make([]engine.Entry, 2), 1<<20)
		assert.ErrorContains(t, err, "invalid result", text)
	}
}
