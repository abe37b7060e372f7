package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestAPreviousResponseContinuesItsSessionOnAnyBackend(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"openai", "anthropic", "responses"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tn.Options{Model: testmodel.Config{API: api}, Flags: []string{"--upstream-api", api}})
			after := func(base string, previous tn.Response, input any, headers ...string) tn.Response {
				tools := []any{tn.Object{"type": "function", "name": "read"}}
				return g.Do(http.MethodPost, base+"/responses", tn.Object{"model": "m", "tools": tools, "previous_response_id": previous.Get("id").Value(), "input": input}, headers...)
			}
			saw := func() string { return strings.ReplaceAll(sentText(lastTurnCall(g)), "\n", "|") }

			first := after("/auto/v1", tn.Response{}, []any{tn.Object{"role": "developer", "content": "Rule."}, tn.User("One")}).OK()
			scriptTurns(g, callingTools("c1"))
			second := after("/auto/v1", first, "Two").OK()
			g.Restart()
			third := after("/v1", second, []any{tn.Object{"type": "function_call_output", "call_id": "c1", "output": "Read."}}).OK()
			assert.Equal(t, "Rule.|One|Reply to message 2.|Two||Read.", saw())
			assert.Equal(t, keyOf(t, first), keyOf(t, third))

			assert.NotEmpty(t, after("/auto/v1", first, "Other").OK().Header.Get("X-Session-Branched"))
			assert.Equal(t, "Rule.|One|Reply to message 2.|Other", saw())
			after("/auto/v1", third, "Back").OK()
			assert.Equal(t, "Rule.|One|Reply to message 2.|Two||Read.|Reply to message 6.|Back", saw())
			require.Len(t, sessionKeys(g), 1)

			after("/s/named/v1", first, "Elsewhere").OK()
			assert.Len(t, g.Session("named").Messages(), 4, "a session that is named gets a copy")
			assertNoneRejected(t, g)

			assert.Equal(t, "previous_response_not_found", after("/auto/v1", first, "Hi", "X-Tenant", "other").Refused(http.StatusBadRequest).Get("error.code").Str)
			g.Do(http.MethodDelete, g.Session(keyOf(t, first)).Path(""), nil).OK()
			after("/auto/v1", first, "Hi").Refused(http.StatusBadRequest, "not found")
		})
	}
}

func TestAChainOfResponsesIsCompactedAndKeepsItsInstructions(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 3000, "--keep-recent-tokens=500")
	var previous any
	for turn := range 20 {
		input := []any{tn.User(padded("Question", 300))}
		if turn == 1 {
			input = append(input, tn.Object{"role": "developer", "content": "Answer in French."})
		}
		previous = g.Do(http.MethodPost, "/auto/v1/responses", tn.Object{"model": "m", "previous_response_id": previous, "input": input}).OK().Get("id").Str
	}
	require.Len(t, sessionKeys(g), 1)
	s := g.Session(sessionKeys(g)[0])
	assert.Positive(t, compactionCount(s))
	assert.Len(t, s.Messages(), 40)
	assert.Equal(t, 1, strings.Count(sentText(lastTurnCall(g)), "Answer in French."))
	assertNoneRejected(t, g)
}

// The Vercel AI SDK sends only the ids of the text and the reasoning that it has been given.
func TestAReferenceToAnItemIsThatItem(t *testing.T) {
	t.Parallel()
	const stored = `{"id":"resp_1","status":"completed","output":[{"type":"reasoning","id":"rs_1","summary":[]},` +
		`{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Hello."}]}]}`
	for api, tc := range map[string]struct{ reply, path, want string }{
		"openai":    {`{"choices":[{"message":{"reasoning":"Hm.","content":"Hello."}}]}`, "messages.1", `{"role":"assistant","reasoning":"Hm.","content":"Hello."}`},
		"responses": {stored, "input.[1,2]", `[{"type":"item_reference","id":"rs_1"},{"type":"item_reference","id":"msg_1"}]`},
	} {
		g, provider := startCanned(t, api, []string{tc.reply})
		input := []any{tn.User("Hi")}
		for _, id := range g.Do(http.MethodPost, "/auto/v1/responses", tn.Object{"model": "m", "input": input}).OK().Get("output.#.id").Array() {
			input = append(input, tn.Object{"type": "item_reference", "id": id.Str})
		}
		next := g.Do(http.MethodPost, "/auto/v1/responses", tn.Object{"model": "m", "input": append(input, tn.User("More"))}).OK()
		assert.JSONEq(t, tc.want, gjson.Get(provider.take()[1].body, tc.path).Raw)
		assert.Len(t, sessionKeys(g), 1)
		assert.Equal(t, []string{"Hi", "Hello.", "More", "Hello."}, column(g.Session(keyOf(t, next)).Messages(), "content"))
	}
}

func TestABranchOfResponsesKeepsItsOwnInstructionsAndTools(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	after := func(previous any, input ...any) any {
		return g.Do(http.MethodPost, "/auto/v1/responses", tn.Object{"model": "m", "previous_response_id": previous, "input": input}).OK().Get("id").Str
	}
	first := after(nil, tn.Object{"type": "additional_tools", "role": "developer", "tools": []any{tn.Object{"type": "function", "name": "read"}}}, tn.User("One"))
	third := after(after(first, tn.Object{"role": "developer", "content": "In French."}, tn.User("Two")), tn.User("Three"))
	after(first, tn.User("Other"))
	assert.NotContains(t, sentText(lastTurnCall(g)), "French")
	after(third)
	assert.Equal(t, "[System message]\nIn French.", sentTexts(lastTurnCall(g))[2])
	assert.Equal(t, "read", gjson.GetBytes(lastTurnCall(g).Body, "tools.0.function.name").Str)
}
