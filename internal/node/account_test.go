package node_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testnats"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// serveInAccount starts a gateway in an account with those limits, and connects another of its users.
func serveInAccount(t *testing.T, limits string) (*tn.Gateway, jetstream.JetStream) {
	e := startExternal(t, "always", fmt.Sprintf(`accounts { log { jetstream { %s }, users: [{user: gateway, password: sesame}] } }`, limits))
	js, err := jetstream.New(testnats.Dial(t, "tls://gateway:sesame@"+e.address, nats.RootCAs(e.ca)))
	require.NoError(t, err)
	return e.serve(t, "gateway:sesame@"), js
}

func awaitFinding(g *tn.Gateway, kind, mention string) {
	g.Eventually("a finding of the kind "+kind, func() bool {
		return strings.Contains(g.Do(http.MethodGet, "/api/v1/admin/status", nil).Get(`findings.#(kind=="`+kind+`").problem`).Str, mention)
	})
}

func awaitHealth(g *tn.Gateway) {
	g.Eventually("nothing is wrong", func() bool { return g.Do(http.MethodGet, "/api/v1/admin/status", nil).Get("ok").Bool() })
	g.Do(http.MethodGet, "/readyz", nil).OK()
}

func TestAnExternalNATSThatTheLogFillsStillTakesDeletions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config, cause string
		maxBytes      int64
	}{
		"the account's limit": {config: account("{max_file: 4MB}", ""), cause: "the NATS account is full"},
		"the server's limit":  {config: "jetstream {max_file_store: 4MB}", cause: "insufficient resources"},
		"the stream's limit":  {config: account("enabled", ""), cause: "max_bytes of the log's stream", maxBytes: 4 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := limitedNATS(t, c.config)
			if c.maxBytes > 0 {
				js, err := jetstream.New(testnats.Dial(t, url))
				require.NoError(t, err)
				_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{
					Name: "PIPELINE_LOG", Subjects: []string{"pipeline.log.>"}, AllowRollup: true, MaxBytes: c.maxBytes, Discard: jetstream.DiscardNew,
				})
				require.NoError(t, err)
			}
			g := tn.StartAlone(t, tn.Options{Flags: []string{"--nats-url", url}})
			for turn, s := 0, g.Session("large"); ; turn++ {
				require.Less(t, turn, 100, "it does not fill")
				if reply := s.Commit(fmt.Sprint(turn), tn.User(tn.Noise(turn, 100_000)), tn.Assistant("noted")); reply.Status != http.StatusOK {
					reply.Refused(http.StatusServiceUnavailable, c.cause)
					break
				}
			}
			g.Eventually("it is not ready", func() bool { return strings.Contains(g.Do(http.MethodGet, "/readyz", nil).Body, c.cause) })
			assert.False(t, g.Do(http.MethodGet, "/api/v1/admin/doctor", nil).Get(`status.nodes.0.ready`).Bool())

			g.Restart()
			g.Do(http.MethodDelete, g.Session("large").Path(""), nil).OK()
			g.Eventually("it is ready", func() bool { return g.Do(http.MethodGet, "/readyz", nil).Status == http.StatusOK })
			g.Session("a").Say("after")
		})
	}
}

func TestAnAccountThatAnotherUserFillsIsNotReadyAndTakesDeletions(t *testing.T) {
	t.Parallel()
	g, js := serveInAccount(t, "max_file: 8MB")
	g.Session("b").Say("hi")
	g.Session("c").Say("hi")
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER"})
	require.NoError(t, err)
	for _, key := range []string{"b", "c"} {
		for size := 512 << 10; size > 0; {
			if _, err := js.Publish(t.Context(), "OTHER", make([]byte, size)); err != nil {
				size /= 2
			}
		}
		awaitFinding(g, "account", "is full")
		g.Do(http.MethodGet, "/readyz", nil).Refused(http.StatusServiceUnavailable, "is full", "raise that limit")
		g.Do(http.MethodDelete, g.Session(key).Path(""), nil).OK()
	}
	assert.Len(t, g.Session("a").Texts(), 2)

	require.NoError(t, js.DeleteStream(t.Context(), "OTHER"))
	awaitHealth(g)
	g.Session("a").Say("after")
}

// No measure foretells this failure, and the gateway gets no turn that would show its end.
func TestAGatewayWhoseAppendsFailIsNotReadyUntilTheyWouldWork(t *testing.T) {
	t.Parallel()
	g, js := serveInAccount(t, "")
	stream, err := js.Stream(t.Context(), "PIPELINE_LOG")
	require.NoError(t, err)
	limit := func(bytes int64) {
		config := stream.CachedInfo().Config
		config.MaxBytes, config.Discard = bytes, jetstream.DiscardNew
		_, err := js.UpdateStream(t.Context(), config)
		require.NoError(t, err)
	}
	limit(int64(stream.CachedInfo().State.Bytes) + 4096)
	g.Session("a").Chat(tn.User(tn.Noise(0, 14_000))).Refused(http.StatusServiceUnavailable, "maximum bytes")
	awaitFinding(g, "append", "has reached its max_bytes")
	g.Do(http.MethodGet, "/readyz", nil).Refused(http.StatusServiceUnavailable, "takes no writes")

	limit(-1)
	awaitHealth(g)
	g.Session("a").Say("after")
}

func TestAConsumerThatCannotBeMadeIsLoggedAndReported(t *testing.T) {
	t.Parallel()
	g, js := serveInAccount(t, "max_consumers: 64")
	stream, err := js.Stream(t.Context(), "PIPELINE_LOG")
	require.NoError(t, err)
	for i := 0; err == nil; i++ {
		_, err = stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: fmt.Sprint("other", i), MemoryStorage: true})
	}
	require.ErrorContains(t, err, "maximum consumers")

	g.Restart()
	awaitFinding(g, "consumer", "maximum consumers")
	g.Session("a").Say("slowly")
	assert.Len(t, g.Session("a").Texts(), 4)
	g.Do(http.MethodGet, "/readyz", nil).OK()
	assert.Equal(t, 1, strings.Count(g.Log(), "no consumer can be made"))

	require.NoError(t, stream.DeleteConsumer(t.Context(), "other0"))
	awaitHealth(g)
}
