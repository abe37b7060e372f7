package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// TestAMixOfOperationsDamagesNoSession mixes turns, rewrites, forks, heartbeats,
// deletions and compactions. The seed fixes the client's choices; with background
// maintenance, the timing of rewrites still varies.
func TestAMixOfOperationsDamagesNoSession(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			e := newRecorder()
			if seed%2 == 1 {
				e.info.TurnMaintenanceMode = engine.Background
			}
			e.on("maintain", meddling(rand.New(rand.NewPCG(seed, 1))))
			g := serve(t, e, "--context-window=4000", "--sync=periodic")
			g.Model.SetRespond(byLastText)
			random := rand.New(rand.NewPCG(seed, 2))
			for step := range 150 {
				mixStep(g, random, step)
			}
			assertReproducible(t, g)
			g.Stop()
			require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "projections")))
			g.Restart()
			assertReproducible(t, g)
			assertNoneRejected(t, g)
			assert.False(t, logHas(g, "quarantined") || logHas(g, "damaged"))
		})
	}
}

func byLastText(c *testmodel.Call) testmodel.Response {
	switch c.LastText() {
	case "beat":
		return testmodel.Response{Text: "HEARTBEAT_OK"}
	case "fail":
		return testmodel.Response{Status: http.StatusBadRequest, Body: `{"error":{"message":"no"}}`}
	}
	return okOrTool(c)
}

// meddling is a hook that rewrites, compacts or calls the model. Refusals are expected.
func meddling(random *rand.Rand) hook {
	var mu sync.Mutex
	pick := func(n int) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(n)
	}
	return func(ctx context.Context, call recorded, _ any) error {
		page, err := readAll(ctx, call.Runtime, "", 0)
		if err != nil || len(page.Entries) == 0 {
			return nil //nolint:nilerr // the session has been deleted
		}
		switch entry := page.Entries[pick(len(page.Entries))]; pick(8) {
		case 0, 1, 2, 3:
			entry.Content = append([]engine.Block{engine.Text(fmt.Sprint("rewritten ", pick(1000)))}, entry.ToolCalls()...)
			_, _ = call.Runtime.RewriteTranscriptEntries(ctx, replace(entry.ID, entry.Message))
		case 4:
			_, _ = call.Runtime.DelegateCompaction(ctx, engine.CompactParams{Force: true})
		case 5:
			_, _ = call.Runtime.Complete(ctx, engine.CompleteRequest{Messages: []engine.Message{entry.Message, engine.NewMessage(engine.RoleUser, "why?")}})
		}
		return nil
	}
}

// mixStep does one operation, which may be refused but must not break.
func mixStep(g *tn.Gateway, random *rand.Rand, step int) {
	key := func() string { return fmt.Sprint("s", random.IntN(4)) }
	s, text := g.Session(key()), padded(fmt.Sprint("<", step, ">"), random.IntN(500))
	stored := s.Do(http.MethodGet, s.Path("/messages?format=openai"), nil).Get("data").Array()
	var reply tn.Response
	switch op := random.IntN(20); op {
	case 0, 1:
		if reply = s.Chat(tn.User("use a tool")); op == 0 {
			reply = s.Chat(tn.Result("call_1", text))
		}
	case 2, 3:
		reply = s.With("isHeartbeat", true).Chat(tn.User("beat"))
	case 4, 5: // an edit, which may fail and so go back to its old branch
		var history []any
		for _, m := range stored[:random.IntN(len(stored)+1)] {
			history = append(history, m.Value())
		}
		reply = s.WithHeader("X-Session-History", "full").Chat(append(history, tn.User([]string{text, "fail"}[op-4]))...)
	case 6, 7:
		reply = s.Post("/compact", tn.Object{"model": "test", "background": op == 6})
	case 8, 9, 10:
		reply = s.Post("/subagents", tn.Object{"childSessionKey": key(), "contextMode": "fork", "start": true})
	case 11, 12:
		reply = s.Do(http.MethodDelete, s.Path(""), nil)
	case 13:
		reply = s.Commit(fmt.Sprint(step), exchanges("e", 3, 150)...)
	case 14:
		reply = selectEngine(g, []string{"rec", "rec", "legacy"}[random.IntN(3)])
	case 15:
		reply = s.Post("/reset", nil)
	default:
		reply = s.Chat(tn.User(text))
	}
	require.NoError(g.T, reply.Err, "step %d", step)
	require.Less(g.T, reply.Status, http.StatusInternalServerError, "step %d: %s", step, reply.Body)
	if step%25 == 0 {
		assertReproducible(g.T, g)
	}
}

// assertReproducible reads every transcript and prompt. The gateway checks each
// prompt against the hash of what was sent.
func assertReproducible(t testing.TB, g *tn.Gateway) {
	t.Helper()
	for _, key := range column(g.List("/api/v1/sessions"), "key") {
		s := g.Session(key)
		s.Messages()
		for _, id := range column(s.List(s.Path("/prompts")), "id") {
			prompt := fetch(g, s.Path("/prompts/"+id))
			assert.Equal(t, http.StatusOK, prompt.Status, "%s %s: %.200s", key, id, prompt.Body)
		}
	}
}
