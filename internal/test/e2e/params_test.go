package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestP1_AnIDIsReservedOrBelongsToItsPlugin(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := start(t, tn.Options{Engines: []engine.Engine{named("builtin")}})
		owner := newRecorder()
		owner.info.Version, owner.info.OwnsCompaction = "1.2", true
		connect(g, owner, g.Node.BusURL())
		g.Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "installed"}).OK()

		impostor, nameless := newRecorder(), named("nameless")
		impostor.info.Name, nameless.info.Name = "Another", ""
		for e, why := range map[*recorder]string{
			named("legacy"): "reserved", named("builtin"): "reserved", impostor: "belongs to the running plugin",
			named("installed"): "needs its own credentials", nameless: `no "name"`, named("a.b"): "letters, digits",
		} {
			assert.ErrorContains(t, connect(g, e, g.Node.BusURL())(), why)
		}
		listed := status(g, "rec")
		assert.Equal(t, `["Recorder","1.2",true,"ready",1]`, listed.Get("[name,version,ownsCompaction,state,workers]").Raw)
		g.Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "legacy"}).Refused(http.StatusConflict, "reserved")
	})
}

func TestP2_OnlyDeclaredHostFieldsReachTheWire(t *testing.T) {
	const described = " runtimeContext runtimeSettings sessionKey"
	all := map[string]string{
		"bootstrap": described + " sessionTarget", "commitTurn": described + " sessionTarget", "afterTurn": described + " sessionTarget",
		"maintain": " abortSignal" + described + " sessionTarget", "compact": " abortSignal" + described + " sessionTarget",
		"assemble": " prompt" + described, "ingest": " sessionKey",
		"prepareSubagentSpawn": " sessionKey", "onSubagentEnded": " sessionKey", "onSessionDeleted": "",
	}
	hostFields := []engine.HostParam{"abortSignal", "prompt", "runtimeContext", "runtimeSettings", "sessionKey", "sessionTarget", "unknown"}
	contract(t, func(t *testing.T) {
		for _, accepted := range [][]engine.HostParam{nil, {}, {"prompt", "sessionTarget", "unknown"}} {
			e := newRecorder()
			e.info.AcceptedHostParams = accepted
			g := start(t, tn.Options{
				Flags: []string{"--engine=rec"},
				Model: testmodel.Config{Key: "sk-secret"}, Env: map[string]string{"PIPELINE_UPSTREAM_KEY": "sk-secret", "PIPELINE_TOKEN": "tok-secret"},
			})
			connect(g, e, strings.Replace(g.Node.BusURL(), "//", "//"+g.Token+"@", 1))
			bus, err := nats.Connect(g.Node.BusURL(), nats.Token(g.Token))
			require.NoError(t, err)
			t.Cleanup(bus.Close)
			wire, err := bus.SubscribeSync("pipeline.call.>")
			require.NoError(t, err)
			require.NoError(t, bus.Flush())

			s := g.Session("a")
			s.Say("hi")
			s.Post("/compact", nil).OK()
			child := s.Post("/subagents", tn.Object{"childSessionKey": "child", "start": true}).OK().Get("id").Str
			s.Post("/subagents/"+child+"/end", tn.Object{"reason": "completed"}).OK()

			got, want := map[string]string{}, map[string]string{}
			for len(got) < len(all) {
				msg, err := wire.NextMsgWithContext(t.Context())
				require.NoError(t, err)
				assert.NotContains(t, string(msg.Data), "secret")
				method := gjson.GetBytes(msg.Data, "method").Str
				if _, had := got[method]; method == "onSubagentEnded" && !had { // a deletion takes the key out of the calls that are still owed
					s.Do(http.MethodDelete, s.Path(""), nil).OK()
				}
				got[method], want[method] = "", ""
				for _, field := range hostFields {
					if gjson.GetBytes(msg.Data, "params."+string(field)).Exists() {
						got[method] += " " + string(field)
					}
					declared := accepted == nil || slices.Contains(accepted, field) || method == "compact" && field == "abortSignal"
					if declared && strings.Contains(all[method], string(field)) {
						want[method] += " " + string(field)
					}
				}
			}
			assert.Equal(t, want, got, "accepting %q", accepted)
			assert.ElementsMatch(t, slices.Collect(maps.Keys(all)), slices.Collect(maps.Keys(got)))
		}
	})
}

func TestP3_AnAPIBackendHasAllCapabilitiesButThreads(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.info.HostRequirements = map[engine.Operation]engine.HostRequirement{
			"agent-run":      {RequiredCapabilities: []engine.Capability{"bootstrap", "assemble-before-prompt", "after-turn", "maintain", "compact", "runtime-llm-complete"}},
			"manual-compact": {RequiredCapabilities: []engine.Capability{"compact", "thread-bootstrap-projection"}},
			"subagent-spawn": {RequiredCapabilities: []engine.Capability{"telepathy"}},
		}
		s := serve(t, e).Session("a")
		assert.Equal(t, "rec", servedBy(s.Say("hi")))
		s.Post("/compact", nil).Refused(http.StatusUnprocessableEntity, `["thread-bootstrap-projection"] for manual-compact`)
		s.Chat(tn.User("/compact")).Refused(http.StatusUnprocessableEntity, "manual-compact")
		s.Post("/subagents", tn.Object{"childSessionKey": "child"}).Refused(http.StatusUnprocessableEntity, "telepathy")
	})
}

func TestP4_AnUnmetRequirementFailsClosed(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.info.HostRequirements = map[engine.Operation]engine.HostRequirement{
			"agent-run": {RequiredCapabilities: []engine.Capability{engine.CanProjectThread}, UnsupportedMessage: "Use a thread backend."},
		}
		g := serve(t, e)
		g.Session("a").Chat(tn.User("hi")).Refused(http.StatusUnprocessableEntity, `"rec"`, g.Model.URL, "thread-bootstrap-projection", "Use a thread backend.")
		assert.Empty(t, g.Model.Calls())
		assert.Empty(t, e.seen())
		assert.Empty(t, g.List("/api/v1/sessions"))
		assert.Equal(t, "ready", status(g, "rec").Get("state").Str)
	})
}

func TestP5_ABackendWithoutThreadsGetsTheContextEveryTurn(t *testing.T) {
	contract(t, func(t *testing.T) {
		e := newRecorder()
		e.on("assemble", func(_ context.Context, _ recorded, result any) error {
			result.(*engine.AssembleResult).ContextProjection = engine.Projection{Mode: engine.ProjectThreadBootstrap, Epoch: "7"}
			return nil
		})
		g := serve(t, e)
		s := g.Session("a")
		for i := range 3 {
			s.Say(fmt.Sprint(i))
		}
		assert.Equal(t, []string{"0", "ok", "1", "ok", "2"}, sentTexts(lastTurnCall(g)))
		assert.Equal(t, []string{"7", "7", "7"}, column(s.List(s.Path("/prompts")), "contextProjection.epoch"))
	})
}
