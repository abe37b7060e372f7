package servers

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const sessions = 4

func TestOllama(t *testing.T) {
	s := startOllama(t)
	seen := startWitness(t, s)
	g := startGateway(t, seen)

	require.Empty(t, s.Do(http.MethodGet, "/api/ps", nil).OK().Get("models").Array())
	bringLongHistory(t, g, seen, "before the model is loaded")
	converse(t, g, seen)

	// A window that another client has loaded the model with does not hold for the gateway's prompts.
	s.Do(http.MethodPost, "/api/generate", tn.Object{"model": "tiny", "options": tn.Object{"num_ctx": 4 * window}}).OK()
	g.Restart()
	bringLongHistory(t, g, seen, "after another client's load")
	assert.NotContains(t, s.log.String(), "truncating")

	// Without the gateway it does cut, and the witness shows that.
	direct := tn.Client{T: t, URL: seen.url}
	direct.Do(http.MethodPost, "/v1/chat/completions", tn.Object{"model": "tiny", "messages": longHistory()}).OK()
	cut := seen.take()[0]
	assert.Less(t, cut.read(), cut.sent(t))
}

func TestLlamaCpp(t *testing.T) {
	s := startLlamaCpp(t)
	seen := startWitness(t, s)
	g := startGateway(t, seen)

	sendLargeMessages(t, g, seen, "four large messages")
	converse(t, g, seen)
	bringLongHistory(t, g, seen, "a long history")

	// A gateway that is not told of the slots finds the cache full, and sends the messages again.
	seen.hidesProps.Store(true)
	g.Restart()
	calls := sendLargeMessages(t, g, seen, "four large messages to unknown slots")
	assert.True(t, slices.ContainsFunc(calls, isCacheFull), "they overfill the cache")

	// With no proxy between them, the gateway meets the server's own handling of connections.
	g.Restart("--upstream", s.URL+"/v1")
	inEachSession(func(i int) {
		direct := g.Session(fmt.Sprint("direct", i)).With("model", "tiny").With("stream", true)
		for turn := range uint64(20) {
			assertAnswered(t, direct.Chat(tn.User(prose(turn, 800))))
		}
	})
}

// sendLargeMessages sends four at once, of which no two fit a window together.
func sendLargeMessages(t *testing.T, g *tn.Gateway, seen *witness, name string) []call {
	const tokens = 2500
	streams := !seen.hidesProps.Load() // a stream that has begun cannot be sent again
	inEachSession(func(i int) {
		s := g.Session(fmt.Sprint(name, i)).With("model", "tiny").With("stream", streams && i%2 == 1)
		assertAnswered(t, s.Chat(tn.User(prose(rand.Uint64(), tokens))))
	})
	calls := seen.take()
	for _, c := range calls {
		assert.GreaterOrEqual(t, c.sent(t), tokens)
	}
	assertReadWhole(t, name, calls)
	return calls
}

// startGateway gives it no setting about the model but its upstream.
func startGateway(t *testing.T, seen *witness) *tn.Gateway {
	return tn.StartAlone(t, tn.Options{Flags: []string{"--upstream", seen.url + "/v1"}})
}

// bringLongHistory begins a session with three windows of messages.
func bringLongHistory(t *testing.T, g *tn.Gateway, seen *witness, name string) {
	reply := g.Session(name).With("model", "tiny").Chat(longHistory()...)
	assertAnswered(t, reply)
	assert.Equal(t, "true", reply.Header.Get("X-Context-Compacted"))
	assertReadWhole(t, name, seen.take())
}

func longHistory() (messages []any) {
	for i := range uint64(24) {
		messages = append(messages, tn.User(prose(i, window/8)), tn.Assistant(answer))
	}
	return append(messages, tn.User("And now?"))
}

// converse holds four conversations of ten windows at once. Two are streamed, and two resend their history.
func converse(t *testing.T, g *tn.Gateway, seen *witness) {
	inEachSession(func(i int) {
		s := g.Session(fmt.Sprint("long", i)).With("model", "tiny").With("stream", i%2 == 1)
		random, resends := rand.New(rand.NewPCG(uint64(i), 0)), i >= sessions/2
		var history []any
		for said := 0; said < 10*window && !t.Failed(); {
			tokens := 300 + random.IntN(1200)
			said += tokens
			if !resends {
				history = nil
			}
			history = append(history, tn.User(prose(random.Uint64(), tokens)))
			assertAnswered(t, s.Chat(history...))
			history = append(history, tn.Assistant(answer))
		}
	})
	assertReadWhole(t, "four conversations of ten windows", seen.take())
}

func inEachSession(do func(i int)) {
	var all sync.WaitGroup
	for i := range sessions {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

// prose returns that many words of one token each.
func prose(seed uint64, tokens int) string {
	words := strings.Fields("river stone market winter engine garden letter window bridge paper music forest")
	random := rand.New(rand.NewPCG(seed, 1))
	var text strings.Builder
	text.WriteString("Read")
	for range tokens {
		text.WriteString(" " + words[random.IntN(len(words))])
	}
	return text.String()
}

func assertAnswered(t *testing.T, reply tn.Response) {
	if assert.Equal(t, http.StatusOK, reply.Status, reply.Body) {
		assert.Equal(t, answer, reply.Text(), reply.Body)
		assert.Empty(t, reply.Header.Get("X-Context-Truncated")+reply.Header.Get("X-Context-Trimmed"))
	}
}

func isCacheFull(c call) bool { return strings.Contains(c.response, "Context size has been exceeded") }

// assertReadWhole checks every call, summaries included, by the server's own count. None may be
// refused as too long either.
func assertReadWhole(t *testing.T, what string, calls []call) {
	replied := slices.DeleteFunc(slices.Clone(calls), isCacheFull)
	require.NotEmpty(t, replied)
	largest, total := 0, 0
	for _, c := range replied {
		assert.GreaterOrEqual(t, c.read(), c.sent(t), c.response)
		assert.Less(t, c.read(), window)
		largest = max(largest, c.read())
		total += c.read()
	}
	t.Logf("%s: %d prompts of %d tokens in all, the largest %d; %d more met a full cache", what, len(replied), total, largest, len(calls)-len(replied))
}
