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

func TestAnAccountThatTheLogFillsStillTakesDeletions(t *testing.T) {
	t.Parallel()
	g, _ := serveInAccount(t, "max_file: 8MB")
	for turn, s := 0, g.Session("large"); ; turn++ {
		require.Less(t, turn, 100, "the account does not fill")
		if reply := s.Commit(fmt.Sprint(turn), tn.User(strings.Repeat("word ", 40_000)), tn.Assistant("noted")); reply.Status != http.StatusOK {
			reply.Refused(http.StatusServiceUnavailable, "account is full")
			break
		}
	}
	g.Do(http.MethodGet, "/readyz", nil).Refused(http.StatusServiceUnavailable, "account is full", "kept for deletions")
	g.Do(http.MethodDelete, g.Session("large").Path(""), nil).OK()
	awaitHealth(g)
	g.Session("a").Say("after")
}

func TestAnAccountThatAnotherUserFillsIsNotReady(t *testing.T) {
	t.Parallel()
	g, js := serveInAccount(t, "max_file: 8MB")
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER"})
	require.NoError(t, err)
	for size := 512 << 10; size > 0; {
		if _, err := js.Publish(t.Context(), "OTHER", make([]byte, size)); err != nil {
			size /= 2
		}
	}
	awaitFinding(g, "account", "not even for the record of a deletion")
	g.Do(http.MethodGet, "/readyz", nil).Refused(http.StatusServiceUnavailable, "deletion", "Raise")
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
	g.Session("a").Chat(tn.User(strings.Repeat("word ", 2000))).Refused(http.StatusServiceUnavailable, "maximum bytes")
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
