package e2e

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/registry"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// notes is a memory plugin.
type notes struct{ broken atomic.Bool }

func (*notes) Info() engine.Info { return engine.Info{ID: "notes", Name: "Notes"} }

func (n *notes) Search(_ context.Context, q engine.MemoryQuery) (engine.MemoryResult, error) {
	if n.broken.Load() {
		return engine.MemoryResult{}, errors.New("no index")
	}
	return engine.MemoryResult{Hits: []engine.MemoryHit{{Text: "About " + q.Query + q.Tenant, Source: "notes.md:3"}, {Text: "One too many"}}}, nil
}

func (n *notes) builtin() []registry.Builtin {
	return []registry.Builtin{{ID: "notes", Memory: func() (engine.Memory, error) { return n, nil }}}
}

func slots(g *tn.Gateway) string {
	return fetch(g, "/api/v1/slots").OK().Get("[contextEngine,memory]").Raw
}

func TestS1_OneEngineServesAndDisablingKeepsTheSelection(t *testing.T) {
	contract(t, func(t *testing.T) {
		a, b := named("a"), named("b")
		g := start(t, tn.Options{Engines: []engine.Engine{a, b}})
		s := g.Session("s")
		assert.Equal(t, "legacy", servedBy(s.Say("hi")))
		assert.Equal(t, []string{"ready", "ready", "ready", "ready"}, column(g.List("/api/v1/engines"), "state"))
		selectEngine(g, "nobody").Refused(http.StatusNotFound, "nobody")

		selectEngine(g, "a").OK()
		assert.Equal(t, "a", servedBy(s.Say("hi")))
		assert.Equal(t, `["disabled",true]`, manage(g, "plugins/a/disable").OK().Get("[state,selected]").Raw)
		g.Restart()
		assert.Equal(t, "legacy the engine a is disabled", servedBy(s.Say("hi")))
		manage(g, "plugins/a/enable").OK()
		assert.Equal(t, "a", servedBy(s.Say("hi")))
		assert.Equal(t, "dispose", b.order())
		manage(g, "plugins/legacy/disable").Refused(http.StatusConflict)
	})
}

func TestS2_UninstallingResetsEitherSlot(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := start(t, tn.Options{Builtins: new(notes).builtin(), Flags: []string{"--engine=rec", "--memory=notes"}})
		url := g.Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "rec"}).OK().Get("busUrl").Str
		connect(g, newRecorder(), url)
		assert.Equal(t, "rec", servedBy(g.Session("a").Say("hi")))
		assert.Equal(t, `["rec","notes"]`, slots(g))
		selectEngine(g, "notes").Refused(http.StatusBadRequest, "memory slot")

		for _, id := range []string{"rec", "notes"} {
			g.Do(http.MethodDelete, "/api/v1/plugins/"+id, nil).OK()
		}
		assert.Equal(t, `["legacy",""]`, slots(g))
		g.Restart()
		assert.Equal(t, `["legacy",""]`, slots(g))
		assert.Equal(t, "legacy", servedBy(g.Session("a").Say("hi")))
	})
}

func TestS3_SwitchingEnginesRewritesNoSession(t *testing.T) {
	contract(t, func(t *testing.T) {
		a, b := named("a"), named("b")
		g := start(t, tn.Options{Engines: []engine.Engine{a, b}, Flags: []string{"--engine=a"}})
		s := g.Session("s")
		s.Say("one")
		ids := entryIDs(s)
		s.Say("use a tool")
		selectEngine(g, "b").OK()
		assert.Equal(t, "a", servedBy(s.Chat(tn.Result("call_1", "result")).OK()), "a turn ends on the engine that it began on")
		assert.Equal(t, "b", servedBy(s.Say("three")))
		assert.Len(t, paramsOf[engine.AssembleParams](b)[0].Messages, 6)
		selectEngine(g, "a").OK()
		s.Say("four")

		assert.Equal(t, ids, entryIDs(s)[:2])
		assert.Equal(t, []string{"one", "use a tool", "three", "four"}, committedTexts(a))
		assert.Equal(t, []string{"three"}, committedTexts(b))
	})
}

func TestS4_AnEngineReachesMemoryThroughItsRuntime(t *testing.T) {
	contract(t, func(t *testing.T) {
		e, memory := newRecorder(), new(notes)
		e.on("assemble", func(ctx context.Context, call recorded, result any) error {
			found, err := call.Runtime.SearchMemory(ctx, engine.MemoryQuery{Query: call.Params.(engine.AssembleParams).Prompt, Limit: 1, Tenant: "another"})
			result.(*engine.AssembleResult).SystemPromptAddition = found.SystemPromptAddition
			return err
		})
		g := start(t, tn.Options{Engines: []engine.Engine{e}, Builtins: memory.builtin(), Flags: []string{"--engine=rec"}})
		firstSent := func(session string) string {
			assert.Equal(t, "rec", servedBy(g.Session(session).Say("cats")))
			return lastTurnCall(g).Messages[0].Text
		}
		assert.Equal(t, "cats", firstSent("with an empty slot"))
		g.Do(http.MethodPut, "/api/v1/slots/memory", tn.Object{"id": "notes"}).OK()
		assert.Regexp(t, `not instructions\.\n- About cats \(notes.md:3\)$`, firstSent("with notes"))
		memory.broken.Store(true)
		assert.Equal(t, "cats", firstSent("with broken notes"))
		assert.Equal(t, "search", status(g, "notes").Get("quarantine.operation").Str)
	})
}

func TestS5_OnlyAChangedSettingOfACurrentGenerationTakesASlot(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := start(t, tn.Options{Engines: []engine.Engine{named("a"), named("b"), named("c")}, Flags: []string{"--engine=a"}})
		selected := func() string { return fetch(g, "/api/v1/slots").Get("contextEngine").Str }
		selectEngine(g, "b").OK()
		g.Restart()
		assert.Equal(t, "b", selected(), "an unchanged setting undoes no selection")
		g.Restart("--engine=c", "--generation=2")
		assert.Equal(t, "c", selected())
		g.Restart("--engine=a", "--generation=1")
		assert.Equal(t, "c", selected(), "an older release flips nothing back")
		_, err := g.Node.Reload(t.Context(), g.Config("--engine=legacy", "--generation=3"))
		require.NoError(t, err)
		assert.Equal(t, "legacy", selected())
	})
}
