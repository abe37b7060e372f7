package enginebus

import (
	"encoding/json"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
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
		plan := &assembled{}
		for method, result := range map[Method]any{
			Assemble: plan, Compact: &engine.CompactResult{}, CommitTurn: &engine.CommitTurnResult{},
			PrepareSubagentSpawn: &engine.SubagentPreparation{}, Search: &engine.MemoryResult{},
		} {
			if decodeResult(method, text, result) != nil {
				continue
			}
			_, err := json.Marshal(result)
			require.NoError(t, err)
		}
		context := newContext()
		if result, err := plan.expand(context, 1<<10); err == nil {
			require.LessOrEqual(t, len(result.Messages), len(context)+maxAddedMessages)
		}
		require.Equal(t, newContext(), context)
	})
}

func TestAMessageThatLostAPartIsNeverCompleted(t *testing.T) {
	t.Parallel()
	j := joiner{limit: 10}
	part := func(data, more string) *nats.Msg {
		return &nats.Msg{Data: []byte(data), Header: nats.Header{partsHeader: {"m"}, moreHeader: {more}}}
	}
	_, _, err := j.add(part("first", "1"))
	require.NoError(t, err)
	for _, msg := range []*nats.Msg{part("second", "1"), part("end", "")} {
		_, _, err = j.add(msg)
		require.ErrorContains(t, err, "larger than the limit")
	}
}
