package enginebus_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
)

// heartbeat sends a sound heartbeat of the plugin "p" with one member changed, and
// returns why it was refused.
func (r *rig) heartbeat(path, value string) (refusal string) {
	const sound = `{"v":1,"worker":"w","info":{"id":"p","name":"p"},"methods":["ingest","assemble","compact"]}`
	text, err := sjson.SetRaw(sound, path, value)
	require.NoError(r.t, err)
	answer, err := r.conn.RequestWithContext(r.ctx, "pipeline.worker.p", []byte(text))
	require.NoError(r.t, err)
	return gjson.GetBytes(answer.Data, "error.message").Str
}

func TestP1_AnInvalidRegistrationIsRefusedAndShown(t *testing.T) {
	r := newRig(t)
	for _, tc := range []struct{ path, value, want string }{
		{"v", `2`, "protocol version 2"},
		{"error", `"no disk"`, "could not be created: no disk"},
		{"state", `"ready"`, `"state" is "ready"`},
		{"slot", `"tools"`, `"slot" is "tools"`},
		{"slot", `"memory"`, `required method "search"`},
		{"methods", `["ingest","assemble"]`, `required method "compact"`},
		{"methods", `7`, "invalid registration"},
		{"info.name", `""`, `no "name"`},
		{"info.version", `"1\n2"`, "one line"},
		{"info.turnMaintenanceMode", `"later"`, `"turnMaintenanceMode" is "later"`},
		{"info.hostRequirements.fly", `{}`, `"hostRequirements" is "fly"`},
	} {
		assert.Contains(t, r.heartbeat(tc.path, tc.value), tc.want)
		assert.ErrorContains(t, r.client("p", 0).Problem(), tc.want)
	}
	assert.Empty(t, r.heartbeat("methods.-1", `"aLaterMethod"`))
	assert.NoError(t, r.client("p", 1).Problem())
}

func TestWhatIsNotPlainlyAHeartbeatChangesNothing(t *testing.T) {
	r := newRig(t)
	assert.Contains(t, r.heartbeat("worker", `""`), `needs a "worker"`)
	assert.Contains(t, r.heartbeat("info.id", `"other"`), "end of its subject")
	assert.Contains(t, r.heartbeat("padding", `"`+strings.Repeat("x", 64<<10)+`"`), "at most 65536 bytes")
	assert.Empty(t, r.host.RemoteIDs())
}

func TestAPluginHasTheIDOfItsSubject(t *testing.T) {
	r := newRig(t)
	assert.Empty(t, r.heartbeat("info", `{"id":"p","ID":"other","name":"p"}`))
	assert.Equal(t, "p", r.host.Remote("p").Info().ID)
}

func TestServeTellsTheGatewayOfAnInvalidEngine(t *testing.T) {
	r := newRig(t)
	e := disposable{declared{info: engine.Info{ID: "nameless"}}, make(chan struct{})}
	assert.ErrorContains(t, r.serve(e).wait(), `no "name"`)
	assert.True(t, e.isDisposed())
	assert.ErrorContains(t, r.client("nameless", 0).Problem(), `no "name"`)
	assert.ErrorContains(t, r.serve(as("a.b", nil)).wait(), "1 to 64 letters")
}

func TestP1_ReservedIDsAreRefused(t *testing.T) {
	r := newBus(t).withHost(bus.HostConfig{Reserved: []string{"builtin"}})
	for _, id := range []string{engine.LegacyID, "builtin"} {
		assert.ErrorContains(t, r.serve(as(id, nil)).wait(), "is reserved")
		assert.Nil(t, r.host.Remote(id))
	}
}

func TestP1_ARefusedWorkerLeavesTheIDsOwnerAlone(t *testing.T) {
	r := newRig(t)
	r.serve(as("p", answers("owner")))
	c := r.client("p", 1)
	assert.ErrorContains(t, r.serve(declared{info: engine.Info{ID: "p", Name: "Another"}}).wait(), `belongs to the running plugin "p"`)
	assert.Contains(t, r.heartbeat("error", `"no disk"`), "no disk")
	assert.Same(t, c, r.host.Remote("p"))
	assert.Equal(t, reply{by: "owner"}, r.ask(c, bus.Request{}))
}

const password = "secret"

// newGuardedRig gives each plugin a login with exactly its permissions.
func newGuardedRig(t *testing.T, ids ...string) *rig {
	users := []testnats.User{{Name: "host", Password: password}}
	for _, id := range ids {
		publish, subscribe := protocol.Permissions(id)
		users = append(users, testnats.User{Name: id, Password: password, Publish: publish, Subscribe: subscribe})
	}
	return newRig(t, users...)
}

func login(id, password string) enginebus.Config {
	return enginebus.Config{Options: []nats.Option{nats.UserInfo(id, password)}}
}

func TestServeSaysWhenItsCredentialsAreWrong(t *testing.T) {
	r := newGuardedRig(t, "mine")
	assert.ErrorContains(t, r.serveWith(as("mine", nil), login("mine", "wrong")).wait(), "pipeline plugins install mine")
	assert.ErrorContains(t, r.serveWith(as("other", nil), login("mine", password)).wait(), "needs its own credentials")
	assert.Empty(t, r.host.RemoteIDs())
}

func TestPermissionsReachNoOtherPlugin(t *testing.T) {
	r, g := newGuardedRig(t, "mine", "other"), newGate()
	r.serveWith(as("other", g.before(answers("other"))), login("other", password))
	calls, err := r.conn.SubscribeSync("pipeline.call.other.compact")
	require.NoError(t, err)
	held := r.hold(g, r.client("other", 1), 0)
	call, err := calls.NextMsgWithContext(r.ctx)
	require.NoError(t, err)
	host := gjson.GetBytes(call.Data, "host").Str

	// refuses tries one thing on a new connection, whose last error is then the server's verdict.
	refuses := func(subject string, try func(*nats.Conn) error) {
		conn := testnats.Dial(t, r.server.URL(), nats.UserInfo("mine", password), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		require.NoError(t, try(conn))
		require.NoError(t, conn.Flush())
		assert.ErrorIs(t, conn.LastError(), nats.ErrPermissionViolation, subject)
	}
	for _, subject := range []string{
		">", "_INBOX.>", "_INBOX.other.>", "pipeline.call.other.compact", "pipeline.cancel.other", "pipeline.worker.*", host + ".*",
	} {
		refuses(subject, func(conn *nats.Conn) error { _, err := conn.SubscribeSync(subject); return err })
	}
	for _, subject := range []string{
		host + ".result", host + ".transcript", "pipeline.worker.other", "pipeline.cancel.other", "pipeline.rollcall",
		"pipeline.call.other.compact", "pipeline.call.mine.compact",
		"$JS.API.CONSUMER.MSG.NEXT.PIPELINE_CALLS.other_compact", "$JS.API.CONSUMER.INFO.PIPELINE_CALLS.other_compact",
		"$JS.API.CONSUMER.CREATE.PIPELINE_CALLS.mine_compact", "$JS.API.STREAM.MSG.GET.PIPELINE_CALLS",
		"$JS.ACK.PIPELINE_CALLS.other_compact.1.1.1.1.0",
		// An acknowledgement can pull too, and one form of its subject must not pass for the other.
		"$JS.ACK.PIPELINE_CALLS.other_compact.PIPELINE_CALLS.mine_compact.1.1.0",
		"$JS.ACK.PIPELINE_CALLS.mine_compact.PIPELINE_CALLS.other_compact.1.1.1.1.0",
	} {
		refuses(subject, func(conn *nats.Conn) error { return conn.Publish(subject, nil) })
	}
	close(g.open)
	assert.Equal(t, reply{by: "other"}, held())

	stream, err := r.conn.JetStream()
	require.NoError(t, err)
	r.until(func() bool { // the permissions let a worker acknowledge its own calls
		info, err := stream.StreamInfo("PIPELINE_CALLS")
		return err == nil && info.State.Msgs == 0
	})
}
