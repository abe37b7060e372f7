package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// startWindow starts a gateway and a model that agree on the window.
func startWindow(t *testing.T, window int, flags ...string) *tn.Gateway {
	return tn.Start(t, tn.Options{Model: testmodel.Config{Window: window}, Flags: append(flags, fmt.Sprint("--context-window=", window))})
}

// padded returns label followed by about that many tokens.
func padded(label string, tokens int) string { return label + strings.Repeat(" word", tokens) }

// exchanges returns n questions and answers of about that many tokens each, labelled
// "<prefix0>", "<prefix1>" and so on.
func exchanges(prefix string, n, tokens int) (messages []any) {
	for i := 0; i < 2*n; i += 2 {
		messages = append(messages, tn.User(padded(fmt.Sprintf("<%s%d>", prefix, i), tokens)), tn.Assistant(padded(fmt.Sprintf("<%s%d>", prefix, i+1), tokens)))
	}
	return messages
}

// dialogue returns the texts as messages of the user and the assistant in turn.
func dialogue(texts ...string) (messages []any) {
	for i, text := range texts {
		messages = append(messages, []tn.Object{tn.User(text), tn.Assistant(text)}[i%2])
	}
	return messages
}

// picture returns a user message with an image of about that many bytes, all of them fill.
func picture(fill byte, size int) tn.Object {
	url := "data:image/png;base64," + base64.StdEncoding.EncodeToString(slices.Repeat([]byte{fill}, size*3/4))
	return tn.Object{"role": "user", "content": []tn.Object{
		{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": tn.Object{"url": url, "detail": "low"}},
	}}
}

func jsonText(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

// column returns what each item has at a path.
func column(items []gjson.Result, path string) []string {
	values := []string{}
	for _, item := range items {
		values = append(values, item.Get(path).String())
	}
	return values
}

func turnCalls(g *tn.Gateway) []testmodel.Call {
	return slices.DeleteFunc(g.Model.Calls(), func(c testmodel.Call) bool { return c.Summary })
}

func summaryCalls(g *tn.Gateway) []testmodel.Call {
	return slices.DeleteFunc(g.Model.Calls(), func(c testmodel.Call) bool { return !c.Summary })
}

func lastTurnCall(g *tn.Gateway) testmodel.Call {
	calls := turnCalls(g)
	return calls[len(calls)-1]
}

func sentTexts(c testmodel.Call) (texts []string) {
	for _, m := range c.Messages {
		texts = append(texts, m.Text)
	}
	return texts
}

func sentText(c testmodel.Call) string { return strings.Join(sentTexts(c), "\n") }

func assertNoneRejected(t *testing.T, g *tn.Gateway) {
	t.Helper()
	for _, c := range g.Model.Rejected() {
		assert.Fail(t, "the model refused a prompt", c.Rejected)
	}
}

func compactionCount(s tn.Session) int { return int(s.State().Get("compactions").Int()) }

func compactNow(t *testing.T, s tn.Session) {
	t.Helper()
	result := s.Post("/compact", tn.Object{"model": "test"}).OK()
	require.True(t, result.Get("compacted").Bool(), result.Body)
}

// scriptTurns gives the model's next calls these responses. Summaries, and the
// calls after those, get the default.
func scriptTurns(g *tn.Gateway, responses ...testmodel.Response) {
	var mu sync.Mutex
	g.Model.SetRespond(func(c *testmodel.Call) (next testmodel.Response) {
		mu.Lock()
		defer mu.Unlock()
		if c.Summary || len(responses) == 0 {
			return testmodel.Default(c)
		}
		next, responses = responses[0], responses[1:]
		return next
	})
}

// scriptSummaries answers the calls for a summary, and leaves the rest to the default.
func scriptSummaries(g *tn.Gateway, respond func(*testmodel.Call) testmodel.Response) {
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		if c.Summary {
			return respond(c)
		}
		return testmodel.Default(c)
	})
}

// callingTools is a response that makes the calls of [tn.Calls].
func callingTools(ids ...string) (r testmodel.Response) {
	for _, id := range ids {
		r.ToolCalls = append(r.ToolCalls, testmodel.ToolCall{ID: id, Name: "read"})
	}
	return r
}

// toolLoop has the model answer request with that many calls, one at a time, each
// with a result of about that many tokens.
func toolLoop(g *tn.Gateway, s tn.Session, request string, rounds, tokens int) {
	var script []testmodel.Response
	for i := range rounds {
		script = append(script, callingTools(fmt.Sprint("c", i)))
	}
	scriptTurns(g, script...)
	answerCalls(s, s.Say(request), tokens)
}

// answerCalls sends a result for reply's call, and so on until a reply makes none.
func answerCalls(s tn.Session, reply tn.Response, tokens int) {
	if id := reply.Get("choices.0.message.tool_calls.0.id").Str; id != "" {
		answerCalls(s, s.Chat(tn.Result(id, padded("<"+id+">", tokens))).OK(), tokens)
	}
}

// latch holds up calls until it is opened.
type latch struct {
	reached, opened chan struct{}
	once            sync.Once
}

func newLatch() *latch { return &latch{reached: make(chan struct{}), opened: make(chan struct{})} }

func (l *latch) open() { close(l.opened) }

func (l *latch) wait(ctx context.Context) {
	l.once.Do(func() { close(l.reached) })
	select {
	case <-l.opened:
	case <-ctx.Done():
	}
}

// hold gives the default response once the latch is open.
func (l *latch) hold(c *testmodel.Call) testmodel.Response {
	l.wait(c.Context)
	return testmodel.Default(c)
}

// await returns once a call is being held.
func (l *latch) await(g *tn.Gateway) {
	g.T.Helper()
	g.Eventually("a call is held", func() bool {
		select {
		case <-l.reached:
			return true
		default:
			return false
		}
	})
}

func inBackground(request func() tn.Response) <-chan tn.Response {
	done := make(chan tn.Response, 1)
	go func() { done <- request() }()
	return done
}

func fetch(g *tn.Gateway, path string, headers ...string) tn.Response {
	return g.Do(http.MethodGet, path, nil, headers...)
}
