//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// program is a gateway whose model "cli" is a command.
type program struct {
	*tn.Gateway
	folder string
}

func startProgram(t *testing.T, e *recorder, flags ...string) program {
	folder := t.TempDir()
	return program{serve(t, e, append(flags, configFlag(t, `
backends: {agent: {api: command, command: [sh, -c, 'echo >> starts; cat > prompt; printf done'], dir: %q}}
models: {cli: {backend: agent, context-window: 2000}}`, folder))...), folder}
}

func (p program) read(file string) string {
	text, _ := os.ReadFile(filepath.Join(p.folder, file)) // there is none before the first start
	return string(text)
}

func (p program) starts() int { return len(p.read("starts")) }

func (p program) session() tn.Session { return p.Session("a").With("model", "cli") }

func requiring(operation engine.Operation, capabilities ...engine.Capability) *recorder {
	e := newRecorder()
	e.info.HostRequirements = map[engine.Operation]engine.HostRequirement{
		operation: {RequiredCapabilities: capabilities, UnsupportedMessage: "Use an API."},
	}
	return e
}

func TestP4_AnEngineThatMustAssembleIsRefusedBeforeTheProgramStarts(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := requiring(engine.OperationAgentRun, engine.CanBootstrap, engine.CanAssemble)
		p := startProgram(t, e)
		for _, stream := range []bool{false, true} {
			p.session().With("stream", stream).Chat(tn.User("hi")).
				Refused(http.StatusUnprocessableEntity, `"rec"`, "backend agent", `["assemble-before-prompt"]`, "Use an API.")
		}
		assert.Zero(t, p.starts())
		assert.Empty(t, e.seen())
		assert.Empty(t, p.List("/api/v1/sessions"))
		assert.Equal(t, "rec", servedBy(p.Session("a").Say("on an API")))

		selectEngine(p.Gateway, "legacy").OK()
		assert.Equal(t, "legacy", servedBy(p.session().Say("hi")))
		assert.Equal(t, 1, p.starts(), "a start does show")
	})
}

func TestP4_OtherOperationsGoByTheSessionsLastModel(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := requiring(engine.OperationManualCompact, engine.CanCompact)
		e.info.HostRequirements[engine.OperationSubagentSpawn] = engine.HostRequirement{RequiredCapabilities: []engine.Capability{engine.CanComplete}}
		s := startProgram(t, e).session()
		s.Say("hi")
		s.Post("/compact", nil).Refused(http.StatusUnprocessableEntity, "backend agent", `["compact"]`)
		s.Post("/subagents", tn.Object{"childSessionKey": "child"}).Refused(http.StatusUnprocessableEntity, "runtime-llm-complete")
		s.With("model", "test").Say("on an API")
		s.Post("/compact", nil).OK()
	})
}

func TestP3_OnAProgramAnEngineOnlyFollowsTheConversation(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := requiring(engine.OperationAgentRun, engine.CanBootstrap, engine.CanAfterTurn, engine.CanMaintain)
		e.info.OwnsCompaction = true
		refusals := make(chan error, 100)
		e.on("afterTurn", func(ctx context.Context, call recorded, _ any) error {
			_, err := call.Runtime.Complete(ctx, engine.CompleteRequest{Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "hi")}})
			refusals <- err
			return nil
		})
		p := startProgram(t, e, "--summary-model=test")
		s := p.session()
		const turns = 6
		for i := range turns {
			reply := s.With("stream", i%2 == 0).Say(padded(fmt.Sprint("<", i, ">"), 400))
			assert.Equal(t, "done", reply.Text())
			assert.Contains(t, servedBy(reply), "legacy the backend agent lacks assemble-before-prompt")
			assert.Less(t, tokens.Text(p.read("prompt")), 2000)
		}
		assert.Contains(t, p.read("prompt"), "Summary of")
		assert.Len(t, e.await(p.Gateway, "commitTurn", turns), turns)
		e.await(p.Gateway, "afterTurn", turns)
		assert.ErrorContains(t, <-refusals, "the backend agent lacks runtime-llm-complete")
		compactNow := s.Post("/compact", nil).OK()
		assert.True(t, compactNow.Get("ok").Bool(), compactNow.Body)

		assert.Len(t, e.seen("ingest"), 2*turns)
		assert.NotEmpty(t, e.seen("maintain"))
		assert.Empty(t, e.seen("assemble", "compact"))
		assert.Empty(t, turnCalls(p.Gateway))
		assert.Equal(t, "rec", servedBy(s.With("model", "test").Say("on an API")))
	})
}

func TestAProgramSummarisesOnlyIfItIsNamed(t *testing.T) {
	t.Parallel()
	p := startProgram(t, newRecorder())
	s := p.session()
	s.Commit("first", exchanges("old", 6, 200)...).OK()
	assert.NotEmpty(t, s.Say("hi").Header.Get("X-Context-Trimmed"))
	assert.Less(t, tokens.Text(p.read("prompt")), 2000)
	id := s.List(s.Path("/prompts"))[0].Get("id").Str
	assert.Equal(t, p.read("prompt"), fetch(p.Gateway, s.Path("/prompts/"+id)).OK().Get("prompt").Str)
	assert.Contains(t, s.Post("/compact", nil).OK().Get("reason").Str, "summary-model")
	assert.Equal(t, 1, p.starts())

	p.Restart("--summary-model=cli")
	require.True(t, s.Post("/compact", nil).OK().Get("compacted").Bool())
	assert.Contains(t, p.read("prompt"), "You summarise a conversation")
}

func TestAProgramTakesNoTools(t *testing.T) {
	t.Parallel()
	p := startProgram(t, newRecorder())
	s := p.session().With("tools", []tn.Object{{"type": "function", "function": tn.Object{"name": "read"}}})
	s.Chat(tn.User("hi")).Refused(http.StatusUnprocessableEntity, "backend agent", "tools")
	assert.Zero(t, p.starts())
	s.With("tool_choice", "none").Say("hi")
	reply := sessionless(p.Gateway, "cli", true).OK()
	assert.Equal(t, "done", reply.Text())
	assert.True(t, strings.HasSuffix(reply.Body, "data: [DONE]\n\n"), reply.Body)
}
