package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/legacy"
)

func TestFaultG_EachRequestExtendsTheLast(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 3000)
	s := g.Session("a").With("tools", []tn.Object{{"type": "function", "function": tn.Object{"name": "read"}}})
	for _, rounds := range []int{0, 1, 0, 2, 9, 0, 1, 0} {
		toolLoop(g, s, padded("go", 150), rounds, 250)
	}

	calls := turnCalls(g)
	require.Len(t, calls, 21)
	next, breaks, explained := 0, 0, false
	for _, e := range s.Events("prompt.planned", "compaction.recorded", "turn.pruned") {
		switch {
		case e.Get("type").Str != "prompt.planned":
			explained = true
		case e.Get("data.purpose").Str == "":
			if next > 0 && !bytes.HasPrefix(calls[next].Body, bytes.TrimSuffix(calls[next-1].Body, []byte("]}"))) {
				assert.True(t, explained, "request %d changed what came before it", next)
				breaks++
			}
			next, explained = next+1, false
		}
	}
	assert.Positive(t, breaks)
	assert.LessOrEqual(t, breaks, 7)
}

func TestFaultG_ASummaryCoversAFixedRange(t *testing.T) {
	t.Parallel()
	for _, meanwhile := range []string{"later", "/reset"} {
		t.Run(meanwhile, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tn.Options{})
			s, summary := g.Session("a"), newLatch()
			s.Commit("k", exchanges("e", 3, 100)...).OK()
			scriptSummaries(g, summary.hold)
			compaction := inBackground(func() tn.Response { return s.Post("/compact", nil) })
			summary.await(g)
			reply := s.Say(meanwhile).Text()
			summary.open()
			compacted := (<-compaction).OK().Get("compacted").Bool()
			s.Say("next")

			sent := sentTexts(lastTurnCall(g))
			if meanwhile == "/reset" {
				assert.False(t, compacted)
				assert.Zero(t, compactionCount(s))
				assert.Equal(t, []string{"next"}, sent)
				return
			}
			assert.True(t, compacted)
			assert.Contains(t, sent[0], "<summary>")
			assert.Equal(t, []string{padded("<e4>", 100), padded("<e5>", 100), "later", reply, "next"}, sent[1:])
		})
	}
}

// stallingEngine does not assemble for the prompt "stall" until its latch is open.
type stallingEngine struct {
	legacy.Engine
	*latch
}

func (stallingEngine) Info() engine.Info {
	return engine.Info{ID: "stalling", Name: "Stalling", TranscriptSemantics: engine.DurableTurns()}
}

func (e stallingEngine) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	if p.Prompt == "stall" {
		e.wait(ctx)
	}
	return e.Engine.Assemble(ctx, p)
}

func (stallingEngine) CommitTurn(context.Context, engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}

func TestFaultG_AHungSessionDelaysNoOther(t *testing.T) {
	t.Parallel()
	summary, assemble := newLatch(), newLatch()
	g := tn.Start(t, tn.Options{
		Flags: []string{"--context-window=2000", "--engine=stalling", "--engine-timeout=5m"}, Engines: []engine.Engine{stallingEngine{latch: assemble}},
	})
	scriptSummaries(g, summary.hold)
	g.Session("summary").Commit("k", exchanges("e", 4, 200)...).OK()
	hung := []<-chan tn.Response{
		inBackground(func() tn.Response { return g.Session("summary").Chat(tn.User("hi")) }),
		inBackground(func() tn.Response { return g.Session("engine").Chat(tn.User("stall")) }),
	}
	summary.await(g)
	assemble.await(g)

	g.Model.SetRespond(nil)
	for i := range 4 {
		s := g.Session(fmt.Sprint(i))
		s.Commit("k", exchanges("e", 4, 200)...).OK()
		assert.Equal(t, "true", s.Say("hi").Header.Get("X-Context-Compacted"))
	}
	assert.Equal(t, "running", g.Session("summary").State().Get("state").Str, "a hung session can still be read")
	assert.Zero(t, len(hung[0])+len(hung[1]))
	summary.open()
	assemble.open()
	(<-hung[0]).OK()
	(<-hung[1]).OK()
}

func TestFaultG_AResetHidesAllThatWasBefore(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for _, command := range []string{"/new", "/reset"} {
		s := g.Session(command)
		s.Commit("k", exchanges("e", 3, 100)...).OK()
		s.Do(http.MethodPut, s.Path("/pins/"+s.List(s.Path("/messages"))[0].Get("id").Str), nil).OK()
		compactNow(t, s)
		scriptTurns(g, callingTools("c"))
		s.Say("an open turn")
		answer := s.Say(command).Text()

		reply := s.Say("hi").Text()
		assert.Equal(t, []string{"hi"}, sentTexts(lastTurnCall(g)))
		s.Chat(append(exchanges("e", 3, 100), dialogue(command, answer, "hi", reply, "more")...)...).OK()
		assert.Equal(t, []string{"hi", reply, "more"}, sentTexts(lastTurnCall(g)), "even if the client sends it again")
		assert.Regexp(t, "<e0>.*an open turn", fetch(g, s.Path("/events")).Body)
	}
}
