package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/test/bareengine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// failsAtEveryPoint does what makes the host call each method, requires every answer, and asserts that rec is quarantined.
func failsAtEveryPoint(t *testing.T, g *tn.Gateway, operation, cause string) {
	t.Helper()
	s := g.Session("a")
	s.Say(padded("first", 300))
	scriptTurns(g, overflowWithoutFigures)
	s.Say(padded("second", 300))
	child := func(key string) string {
		return "/subagents/" + s.Post("/subagents", tn.Object{"childSessionKey": key}).OK().Get("id").Str
	}
	s.Post(child("undone")+"/rollback", nil).OK()
	started := child("started")
	s.Post(started+"/start", nil).OK()
	s.Post(started+"/end", nil).OK()
	if operation == "onSessionDeleted" {
		remove(s)
	} else {
		defer remove(s) // only afterwards, since it erases the cause
	}
	assertQuarantined(t, g, "rec", operation, cause)
}

func assertQuarantined(t *testing.T, g *tn.Gateway, id, operation, cause string) {
	t.Helper()
	g.Eventually("it is quarantined", func() bool { return status(g, id).Get("state").Str == "quarantined" })
	q := status(g, id).Get("quarantine")
	assert.Equal(t, operation, q.Get("operation").Str)
	assert.Contains(t, q.Get("cause").Str, cause)
	assert.Regexp(t, "^legacy .*"+id+".*"+operation, servedBy(g.Session("after").Say("hi")))
	assertNoneRejected(t, g)
}

func connectBare(g *tn.Gateway, raw map[string]string) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- bareengine.Serve(ctx, bareengine.Config{URL: g.Node.BusURL(), ID: "rec", Raw: raw}) }()
	g.T.Cleanup(func() {
		cancel()
		assert.NoError(g.T, <-done)
	})
	g.Eventually("it has registered", func() bool { return status(g, "rec").Get("workers").Int() == 1 })
}

func TestQ1_WhateverFailsTheReplyArrives(t *testing.T) {
	faults := map[string]struct {
		hook  hook
		cause string
	}{
		"error":   {failing, "boom"},
		"panic":   {func(context.Context, recorded, any) error { panic("boom") }, "panic: boom"},
		"hang":    {nil, "missed its deadline"},
		"rubbish": {nil, "invalid result"},
	}
	contract(t, func(t *testing.T) {
		var hanging sync.WaitGroup
		defer hanging.Wait()
		for method := range strings.FieldsSeq("bootstrap ingest ingestBatch assemble compact commitTurn afterTurn maintain " +
			"prepareSubagentSpawn rollbackSubagentSpawn onSubagentEnded onSessionDeleted") {
			for name, fault := range faults {
				test := func(t *testing.T) {
					e, g := newRecorder(), start(t, tn.Options{Flags: []string{"--engine=rec", "--sync=periodic"}})
					e.on(method, fault.hook)
					switch {
					case name == "rubbish":
						connectBare(g, map[string]string{"prepareSubagentSpawn": `{"result":{"rollback":"token"}}`, method: "\x00<html>"})
					case method == "ingestBatch":
						connect(g, batcher{e}, g.Node.BusURL())
					default:
						connect(g, e, g.Node.BusURL())
					}
					if name == "hang" {
						hangs(t, g, e, method)
					}
					failsAtEveryPoint(t, g, method, fault.cause)
				}
				if name == "hang" { // these mostly wait, so they do that together
					hanging.Go(func() { t.Run(method+" "+name, test) })
				} else {
					t.Run(method+" "+name, test)
				}
			}
		}
	})
}

// hangs makes a method ignore its context and never answer, under short deadlines.
func hangs(t *testing.T, g *tn.Gateway, e *recorder, method string) {
	e.on(method, func(context.Context, recorded, any) error {
		<-t.Context().Done()
		return nil
	})
	_, err := g.Node.Reload(t.Context(), g.Config("--engine-timeout=4s", "--maintain-timeout=4s", "--compact-timeout=1s"))
	require.NoError(t, err)
}

func TestQ1_ResultsAreUntrusted(t *testing.T) {
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	contract(t, func(t *testing.T) {
		for cause, raw := range map[string][2]string{
			"larger than the limit":   {"assemble", `{"result":{"messages":[],"estimatedTokens":0,"systemPromptAddition":"` + strings.Repeat("x", 300_000) + `"}}`},
			"nests deeper":            {"assemble", `{"result":{"estimatedTokens":0,"messages":[{"message":{"role":"user","content":"x","deep":` + deep + `}}]}}`},
			"nor a range":             {"assemble", `{"result":{"estimatedTokens":0,"messages":[{"from":90,"count":1}]}}`},
			`no "messages"`:           {"assemble", `{"result":{"estimatedTokens":0}}`},
			"not one of":              {"commitTurn", `{"result":{"status":"maybe"}}`},
			"not in the transcript":   {"compact", `{"result":{"ok":true,"compacted":true,"result":{"summary":"s","firstKeptEntryId":"another session's"}}}`},
			"second\r\nX-Injected: é": {"assemble", `{"error":{"message":"second\r\nX-Injected: é"}}`},
		} {
			g := start(t, tn.Options{Flags: []string{"--engine=rec", "--max-result-bytes=200KB"}})
			connectBare(g, map[string]string{raw[0]: raw[1]})
			failsAtEveryPoint(t, g, raw[0], cause)
			assert.Empty(t, g.Session("b").Say("hi").Header.Get("X-Injected"))
		}
	})
}

func TestQ1_AnEngineThatIsMissingInvalidOrCannotBeMade(t *testing.T) {
	contract(t, func(t *testing.T) {
		invalid, broken := named("invalid"), true
		invalid.info.TurnMaintenanceMode = "sometimes"
		g := start(t, tn.Options{Engines: []engine.Engine{invalid}, Builtins: []registry.Builtin{
			{ID: "panics", Engine: func() (engine.Engine, error) { panic("no disk") }},
			{ID: "fails", Engine: func() (engine.Engine, error) {
				if broken {
					return nil, errors.New("no key")
				}
				return named("fails"), nil
			}},
		}})
		for id, cause := range map[string]string{"invalid": "turnMaintenanceMode", "panics": "no disk", "fails": "no key"} {
			selectEngine(g, id).OK()
			assertQuarantined(t, g, id, "factory", cause)
		}
		broken = false
		assert.Equal(t, "ready", manage(g, "engines/fails/release").OK().Get("state").Str)

		require.NoError(t, connect(g, newRecorder(), g.Node.BusURL())())
		selectEngine(g, "rec").OK()
		g.Eventually("it is offline", func() bool { return status(g, "rec").Get("state").Str == "offline" })
		s := g.Session("first")
		s.Say("hi")
		assertQuarantined(t, g, "rec", "resolve", "no worker")
		assert.Len(t, s.Events("engine.failed"), 1)
	})
}

func TestQ2_EveryoneIsToldWhatFailed(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", failing)
		g := serve(t, e)
		s, want := g.Session("a"), "legacy the engine rec is quarantined: it failed in assemble: boom"
		assert.Equal(t, want, servedBy(s.Keyed("k").With("stream", true).Say("hi")))
		assert.Equal(t, want, servedBy(s.Keyed("k").Say("hi")), "a replay says so too")

		assert.Contains(t, g.Log(), `msg="a plugin is quarantined" engine=rec operation=assemble cause=boom`)
		assert.JSONEq(t, `{"engine":"rec","operation":"assemble","cause":"boom","quarantined":true}`, s.Events("engine.failed")[0].Get("data").Raw)
		assert.Contains(t, fetch(g, "/metrics").Body, `pipeline_engine_quarantines_total{cause="error",engine="rec",operation="assemble"} 1`)
		assert.Equal(t, `["quarantined","assemble","boom"]`,
			fetch(g, "/api/v1/engines").Get(`data.#(id=="rec").[state,quarantine.operation,quarantine.cause]`).Raw)
	})
}

func TestQ3_EveryOperationResolvesTheSameEngine(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := serve(t, e)
		s := g.Session("a")
		engines := func() (served []string) {
			for _, reply := range []tn.Response{s.Say(padded("hi", 300)), s.Post("/assemble", nil), s.Post("/compact", nil), s.Say("/compact")} {
				served = append(served, reply.OK().Header.Get("X-Context-Engine"))
			}
			return served
		}
		assert.Equal(t, []string{"rec", "rec", "rec", "rec"}, engines())
		e.on("compact", failing)
		assert.Equal(t, []string{"rec", "rec", "legacy", "legacy"}, engines())
		calls := len(e.seen())
		assert.Equal(t, []string{"legacy", "legacy", "legacy", "legacy"}, engines())
		assert.Len(t, e.seen(), calls)
	})
}

func TestQ4_ACallerThatLeavesAndAProviderThatFailsQuarantineNobody(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, assembling, told := newRecorder(), newLatch(), make(chan error, 1)
		e.on("assemble", func(ctx context.Context, _ recorded, _ any) error {
			assembling.wait(ctx)
			told <- ctx.Err()
			return errors.New("interrupted")
		})
		g := serve(t, e)
		s := g.Session("a")
		ctx, leave := context.WithCancel(t.Context())
		go func() {
			if resp, err := s.Open(ctx, http.MethodPost, s.ChatPath(), s.With("messages", dialogue("hi")).Fields); err == nil {
				resp.Body.Close()
			}
		}()
		assembling.await(g)
		leave()
		assert.ErrorIs(t, <-told, context.Canceled)

		e.on("assemble", nil)
		scriptTurns(g, testmodel.Response{Status: 500}, testmodel.Response{Status: 500})
		s.Chat(tn.User("hi")).Refused(http.StatusInternalServerError)
		e.on("assemble", func(ctx context.Context, call recorded, _ any) error {
			_, err := call.Runtime.Complete(ctx, engine.CompleteRequest{Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "query")}})
			assert.ErrorIs(t, err, engine.ErrModelFailed)
			return errors.New("an error that does not say whose it is")
		})
		assert.Regexp(t, "^legacy .*could not serve assemble", servedBy(s.Say(padded("hi", 300))))

		e.on("assemble", nil)
		scriptSummaries(g, func(*testmodel.Call) testmodel.Response { return testmodel.Response{Status: 500} })
		assert.False(t, s.Post("/compact", nil).OK().Get("ok").Bool())
		assert.Equal(t, "rec", servedBy(s.Say("hi")))
		assert.False(t, logHas(g, "is quarantined"))
	})
}

func TestQ5_AQuarantineEndsInFourWays(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		g := start(t, tn.Options{Flags: []string{"--engine=rec"}})
		workers := []func() error{connect(g, e, g.Node.BusURL())}
		s := g.Session("a")
		for _, end := range []func(){
			func() { manage(g, "engines/rec/release").OK() },
			func() { workers = append(workers, connect(g, e, g.Node.BusURL())) },
			func() {
				// In a cluster they would stay, and register with the new process at any moment.
				for _, stop := range workers {
					require.NoError(t, stop())
				}
				g.Restart()
				connect(g, e, g.Node.BusURL())
			},
			func() {
				_, err := g.Node.Reload(t.Context(), g.Config("--engine-cooldown=50ms"))
				require.NoError(t, err)
				g.Eventually("it has cooled down", func() bool { return status(g, "rec").Get("state").Str == "ready" })
			},
		} {
			e.on("assemble", failing)
			s.Say("breaks it")
			e.on("assemble", nil)
			assert.Regexp(t, "^legacy", servedBy(s.Say("still quarantined")))
			end()
			assert.Equal(t, "rec", servedBy(s.Say("back")))
		}
		assert.Len(t, committedTexts(e), 12)
	})
}

func TestQ5_StrictModeFailsTheTurn(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", failing)
		g := serve(t, e, "--engine-strict")
		s := g.Session("a")
		for range 2 {
			s.Chat(tn.User("hi")).Refused(http.StatusServiceUnavailable, "rec", "assemble", "boom", "engine-strict")
		}
		assert.Empty(t, g.Model.Calls())
		assert.Empty(t, s.Messages())
	})
}
