package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// echoingEngine has one tool, which says what it was given.
type echoingEngine struct{ *recorder }

func newEchoingEngine() echoingEngine {
	e := echoingEngine{newRecorder()}
	e.info.Tools = []engine.Tool{{Name: "echo"}}
	return e
}

func (echoingEngine) CallTool(ctx context.Context, p engine.CallToolParams) (engine.CallToolResult, error) {
	switch p.Arguments.Get("do") {
	case `"fail"`:
		return engine.CallToolResult{}, errors.New("no such handle")
	case `"compact"`:
		_, err := p.Runtime.DelegateCompaction(ctx, engine.CompactParams{Force: true})
		return engine.CallToolResult{}, err
	}
	return engine.TextResult(fmt.Sprint(p.Arguments, textsOf(p.Messages), p.TokenBudget)), nil
}

func TestAHostListsAndCallsTheEnginesTools(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := serve(t, newEchoingEngine())
		s := g.Session("a")
		call := func(name string, arguments any) tn.Response {
			return s.Post("/tools", tn.Object{"name": name, "arguments": arguments, "tokenBudget": 70})
		}
		assert.JSONEq(t, `{"data":[{"name":"echo"}]}`, fetch(g, s.Path("/tools")).OK().Body)
		assert.Equal(t, http.StatusNotFound, call("echo", nil).Status, "there is no session yet")

		s.Say("hello").OK()
		assert.Equal(t, `{"n":1}[hello ok] 70`, call("echo", tn.Object{"n": 1}).OK().Get("content.0.text").Str)
		assert.Equal(t, `{}[hello ok] 70`, call("echo", nil).OK().Get("content.0.text").Str)
		for do, cause := range map[string]string{"fail": "no such handle", "compact": "may only read"} {
			failed := call("echo", tn.Object{"do": do}).OK()
			assert.True(t, failed.Get("isError").Bool())
			assert.Contains(t, failed.Get("content.0.text").Str, cause)
			assert.Equal(t, "rec", servedBy(failed))
		}
		assert.Equal(t, []string{"hello", "ok"}, s.Texts())

		assert.Contains(t, call("other", nil).Get("error.message").Str, `its tools are ["echo"]`)
		assert.Equal(t, http.StatusBadRequest, call("", nil).Status)
		assert.Equal(t, http.StatusBadRequest, call("echo", []int{1}).Status)
		assert.Equal(t, http.StatusNotFound, g.Do(http.MethodPost, s.Path("/tools"), tn.Object{"name": "echo"}, "X-Tenant", "acme").Status)

		manage(g, "plugins/rec/disable").OK()
		assert.Empty(t, fetch(g, s.Path("/tools")).OK().Get("data").Array())
		assert.Contains(t, call("echo", nil).OK().Get("content.0.text").Str, "not available now")
	})
}

func TestAHostGetsNoToolsThatTheOperatorHasTurnedOff(t *testing.T) {
	t.Parallel()
	g := serve(t, newEchoingEngine(), "--engine-tools=never")
	s := g.Session("a")
	s.Say("hello").OK()
	assert.JSONEq(t, `{"data":[]}`, fetch(g, s.Path("/tools")).OK().Body)
	assert.Equal(t, http.StatusNotFound, s.Post("/tools", tn.Object{"name": "echo"}).Status)
}
