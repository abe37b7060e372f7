package e2e

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func serveLookupOn(t *testing.T, api string) *tn.Gateway {
	t.Helper()
	return tn.Start(t, tn.Options{
		Engines: []engine.Engine{withLookup()}, Model: testmodel.Config{API: api}, Flags: []string{"--upstream-api", api, "--engine=rec"},
	})
}

const messagesWithRead = `"tools":[{"name":"read","input_schema":{"type":"object"}}],"max_tokens":99,"messages"`

func TestX1_AReplyInJSONHasNoHiddenRounds(t *testing.T) {
	t.Parallel()
	g := serveLookupOn(t, "openai")
	const schema = `{"type":"json_schema","name":"a","schema":{"type":"object"}}`
	const chat, responses = `"tools":[{"type":"function","function":{"name":"read"}}],"messages"`, `"tools":[{"type":"function","name":"read"}],"input"`
	for _, c := range []struct{ route, fields, want string }{
		{"chat/completions", `"response_format":{"type":"json_object"},` + chat, `["read"]`},
		{"chat/completions", `"response_format":{"type":"text"},` + chat, `["read","lookup"]`},
		{"messages", `"output_config":{"format":` + schema + `},` + messagesWithRead, `["read"]`},
		{"responses", `"text":{"format":` + schema + `},` + responses, `["read"]`},
		{"responses", `"text":{"verbosity":"low"},` + responses, `["read","lookup"]`},
	} {
		g.Do(http.MethodPost, "/auto/v1/"+c.route, `{"model":"test",`+c.fields+`:[{"role":"user","content":"go"}]}`).OK()
		assert.Equal(t, c.want, toolsSent(lastTurnCall(g)), c.fields)
	}
}

func TestX3_HiddenCallsNeedNoToolsOfTheClients(t *testing.T) {
	t.Parallel()
	g := serveLookupOn(t, "anthropic")
	scriptTurns(g, lookingUp("", "h1"), testmodel.Response{Text: "done"})
	const question = `{"role":"user","content":"go"}`
	g.Do(http.MethodPost, "/s/a/v1/messages", `{"model":"test",`+messagesWithRead+`:`+list(question)+`}`).OK()
	history := list(question, `{"role":"assistant","content":"done"}`, `{"role":"user","content":"next"}`)
	g.Do(http.MethodPost, "/s/a/v1/messages", `{"model":"test","max_tokens":99,"messages":`+history+`}`).OK()
	assert.Equal(t, []string{"go", "", `found {"q":"h1"}`, "done", "next"}, sentTexts(lastTurnCall(g)))
	assert.Contains(t, string(lastTurnCall(g).Body), `"tool_choice":{"type":"none"}`)
}

func TestX3_AForkKnowsItsParentsHiddenCalls(t *testing.T) {
	t.Parallel()
	g := serveLookupOn(t, "openai")
	s := offering(g.Session("a"), "read")
	scriptTurns(g, lookingUp("Both.", "h1", "c1"))
	history := []any{tn.User("go"), echoOf(s.Say("go")), tn.Result("c1", "mine")}
	s.Chat(history...).OK()
	key := s.Post("/fork", tn.Object{}).OK().Get("key").Str
	g.Restart("--engine-tools=never")

	scriptTurns(g, lookingUp("", "h2"))
	regenerated := offering(g.Session(key), "read").Chat(history...).OK()
	assert.NotContains(t, regenerated.Body, "lookup")
	assert.Equal(t, []string{"go", "Both.", `found {"q":"h1"}`, "mine"}, sentTexts(turnCalls(g)[2]))
}

func TestX3_ASideCallHasNoHiddenCalls(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"openai", "anthropic"} {
		g := serveLookupOn(t, api)
		s := offering(g.Session("a"), "read")
		scriptTurns(g, lookingUp("Hm.", "h1"), lookingUp("Both.", "h2", "c1"))
		history := []any{tn.User("go"), echoOf(s.Say("go")), tn.Result("c1", "mine")}
		history = append(history, echoOf(s.Chat(history...).OK()), tn.User("title"))
		g.Session("a").Chat(append([]any{tn.System("Write a title.")}, history...)...).OK()

		assert.NotContains(t, string(lastTurnCall(g).Body), "lookup", api)
		assert.Contains(t, sentTexts(lastTurnCall(g)), "Hm.\n\nBoth.", api)
	}
}

func TestX3_AHiddenCallStartsNoSubagent(t *testing.T) {
	t.Parallel()
	g := serveLookupOn(t, "openai")
	const question = "which port did we choose?"
	s := offering(g.Session("a"), "read").WithHeader("X-Session-History", "full")
	scriptTurns(g, testmodel.Response{ToolCalls: []testmodel.ToolCall{{Name: "lookup", Arguments: `{"q":"` + question + `"}`}}})
	s.Say(question)
	g.Session("a").Chat(tn.System("Write a title."), tn.User(question)).OK()
	assert.Equal(t, []string{"a"}, sessionKeys(g))
}

func TestX3_AClientsSummaryCoversTheEnginesWaitingResults(t *testing.T) {
	t.Parallel()
	g := serveLookupOn(t, "openai")
	s := offering(g.Session("a"), "read").WithHeader("X-Session-History", "full")
	const summary = "The user asked to go, and the model has read one file."
	scriptTurns(g, lookingUp("Both.", "h1", "c1"), testmodel.Response{Text: summary})
	reply := echoOf(s.Say("go"))
	g.Session("a").Chat(tn.System("Summarise."), tn.User("go"), reply, tn.Result("c1", "mine"), tn.User("now")).OK()
	s.Chat(tn.User(summary), tn.User("Go on.")).OK()

	assert.Equal(t, []string{summary, "Go on."}, sentTexts(lastTurnCall(g)))
	assert.Equal(t, []string{"go", "Both.", `found {"q":"h1"}`, "mine"}, s.Texts()[:4])
}

func TestT6_AReplyThatIsStoppedBetweenRoundsIsKept(t *testing.T) {
	t.Parallel()
	e := withLookup()
	g := serve(t, e)
	e.on("callTool", func(ctx context.Context, _ recorded, _ any) error {
		if len(e.seen("callTool")) > 1 {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	s := offering(g.Session("a"), "read")
	scriptTurns(g, lookingUp("One.", "h1"), lookingUp("Two.", "h2"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	resp, err := g.Open(ctx, http.MethodPost, s.ChatPath(), s.With("stream", true).With("messages", []any{tn.User("go")}).Fields)
	require.NoError(t, err)
	defer resp.Body.Close()
	g.Eventually("the second call has begun", func() bool { return len(e.seen("callTool")) == 2 })
	stop()

	s.Say("never mind")
	assert.Equal(t, []string{"go", "One.\n\nTwo.", "never mind"}, sentTexts(lastTurnCall(g)))
}
