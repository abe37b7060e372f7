package node_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/plugins/recall"
)

// limitedNATS starts a server with that configuration, and returns its URL for the user u.
func limitedNATS(t *testing.T, config string) string {
	opts := &server.Options{NoSigs: true, NoLog: true}
	require.NoError(t, opts.ProcessConfigString("listen: \"127.0.0.1:-1\"\n"+config))
	opts.StoreDir = t.TempDir()
	s, err := server.NewServer(opts)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	require.True(t, s.ReadyForConnections(time.Minute))
	return "nats://u:p@" + s.Addr().String()
}

func account(jetStream, user string) string {
	return fmt.Sprintf("jetstream {}\naccounts { a { jetstream: %s, users: [{user: u, password: p, %s}] } }", jetStream, user)
}

func denying(kind, subject string) string {
	return account("enabled", fmt.Sprintf("permissions: {%s: {deny: %q}}", kind, subject))
}

// assertRefused fails for a start that waits, since its error is then the deadline's.
func assertRefused(t *testing.T, url string, mentions ...string) {
	cfg, err := node.PrivateConfig("--data", t.TempDir(), "--nats-url", url)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	n, err := node.Start(ctx, cfg, slog.New(slog.DiscardHandler))
	if err == nil {
		require.NoError(t, n.Stop())
	}
	require.ErrorContains(t, err, "the external NATS cannot serve")
	for _, mention := range mentions {
		assert.ErrorContains(t, err, mention)
	}
}

func TestAnExternalNATSThatCannotServeStopsTheStartWithItsCause(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, cause string }{
		"no JetStream":              {"", "enable JetStream"},
		"none for the account":      {account("disabled", ""), "enable JetStream for the account"},
		"no room in the account":    {account("{max_file: 1KB}", ""), "the account is full"},
		"no room on the server":     {"jetstream {max_file_store: 1KB}", "max_file_store"},
		"max_bytes_required":        {account("{max_bytes_required: true}", ""), "turn off the account's max_bytes_required"},
		"a small max_payload":       {"jetstream {}\nmax_payload: 256KB", "max_payload is 262144"},
		"the account's max_payload": {strings.Replace(account("enabled", ""), "users", "limits: {max_payload: 256KB}, users", 1), "max_payload is 262144"},
		"little memory":             {"jetstream {max_memory_store: 64MB}", "reserves 256 MiB"},
		"little for the account":    {account("{max_mem: 64MB}", ""), "reserves 256 MiB"},
		"little for a stream":       {account("{memory_max_stream_bytes: 64MB}", ""), "memory_max_stream_bytes"},
		"few streams":               {account("{max_streams: 3}", ""), "max_streams"},
		"few consumers":             {account("{max_consumers: 2}", ""), "max_consumers is 2"},
		"few subscriptions":         {"jetstream {}\nmax_subscriptions: 3", "max_subscriptions"},
		"no API":                    {denying("publish", "$JS.API.>"), `Publish to "$JS.API.`},
		"no replies":                {denying("subscribe", "_INBOX.>"), `Subscription to "_INBOX.`},
		"no turns":                  {denying("publish", "pipeline.log.>"), `Publish to "pipeline.log.`},
		"no large bodies":           {denying("publish", "$O.>"), `Publish to "$O.`},
		"no erasure":                {denying("publish", "$JS.API.STREAM.MSG.DELETE.*"), `Publish to "$JS.API.STREAM.MSG.DELETE.`},
		"no deletions":              {denying("publish", "$JS.API.STREAM.PURGE.*"), `Publish to "$JS.API.STREAM.PURGE.`},
		"no calls":                  {denying("publish", "pipeline.call.>"), `Publish to "pipeline.call.`},
		"no results":                {denying("subscribe", "pipeline.host.>"), `Subscription to "pipeline.host.`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assertRefused(t, limitedNATS(t, c.config), c.cause)
		})
	}
}

func TestAnExternalNATSThatIsTooOldIsRefused(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2.9.25", "2.10.3", "2.10.20", "2.2.0-RC.1"} {
		assertRefused(t, testnats.Greeter(t, version), "it is version "+version, "oldest that works is 2.10.21")
	}
}

func TestALogThatHasBeenMadeToDropRecordsIsRefused(t *testing.T) {
	t.Parallel()
	url := limitedNATS(t, account("enabled", ""))
	js, err := jetstream.New(testnats.Dial(t, url))
	require.NoError(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "PIPELINE_LOG", Subjects: []string{"pipeline.log.>"}, MaxBytes: 1 << 30})
	require.NoError(t, err)
	assertRefused(t, url, "PIPELINE_LOG", "drops old records")
}

func TestAGatewayStartsOnAnAccountThatItsLogHasFilled(t *testing.T) {
	t.Parallel()
	url := limitedNATS(t, account("{max_file: 64KB}", ""))
	g := tn.StartAlone(t, tn.Options{Flags: []string{"--nats-url", url}})
	for i := 0; g.Session(fmt.Sprint(i)).Chat(tn.User("hello")).Status == http.StatusOK; i++ {
		require.Less(t, i, 1000, "the account never fills")
	}
	g.Restart()
	awaitFinding(g, "account", "is full")
	g.Do(http.MethodDelete, g.Session("0").Path(""), nil).OK()
}

// The limits and permissions are the least that docs/deployment.md asks for.
func TestAnAccountWithTheLeastThatIsAskedForServesEverything(t *testing.T) {
	t.Parallel()
	url := limitedNATS(t, account("{max_mem: 256MB, max_file: 16MB, max_streams: 4, max_consumers: 16, max_ack_pending: 100}",
		`permissions: {publish: ["pipeline.>", "$O.PIPELINE_BODIES.>", "$JS.>", "_INBOX.>"], subscribe: ["pipeline.>", "_INBOX.>"]}`))
	g := tn.StartAlone(t, tn.Options{Flags: []string{"--nats-url", url}})
	large := tn.Noise(0, 1200<<10)
	g.Session("large").Commit("k", tn.User(large), tn.Assistant("ok")).OK()
	g.Session("small").Say("hello")

	// A second start tries every subject on streams that hold something, and must leave them as they are.
	g.Restart("--data", t.TempDir())
	assert.Equal(t, []string{large, "ok"}, g.Session("large").Texts())
	assert.Len(t, g.Session("small").Texts(), 2)
	assert.Zero(t, g.Do(http.MethodGet, "/api/v1/admin/status", nil).OK().Get(`streams.#(name=="PIPELINE_CONTROL").records`).Int())

	served := make(chan error, 1)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		served <- enginebus.Serve(ctx, recall.New(recall.Config{ID: "remote"}), enginebus.Config{URL: url, Logger: slog.New(slog.DiscardHandler)})
	}()
	g.Eventually("the worker registers", func() bool {
		return g.Do(http.MethodPut, "/api/v1/slots/contextEngine", tn.Object{"id": "remote"}).Status == http.StatusOK
	})
	assert.Equal(t, "remote", g.Session("small").Chat(tn.User("again")).OK().Header.Get("X-Context-Engine"))
	g.Do(http.MethodDelete, g.Session("large").Path(""), nil).OK()
	stop()
	require.NoError(t, <-served)
	assert.NotContains(t, g.Log(), "Violation")
}
