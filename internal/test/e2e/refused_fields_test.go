package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// refuseField answers a request that has something at that path with the error.
func refuseField(path, failure string) func(*testmodel.Call) testmodel.Response {
	return func(c *testmodel.Call) testmodel.Response {
		if gjson.GetBytes(c.Body, path).Exists() {
			return testmodel.Response{Status: http.StatusBadRequest, Body: failure}
		}
		return testmodel.Default(c)
	}
}

const refusedCap = `{"error":{"message":"Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.","param":"max_tokens"}}`

func TestAFieldThatIsRefusedByNameIsAdaptedAndRemembered(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		api, field, failure string
		sent                tn.Object
	}{
		{"openai", "stream_options", `{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"],"msg":"Extra inputs are not permitted"}]}`, tn.Object{"stream": true}},
		{"openai", "stream_options", `{"error":{"message":"Unrecognized request argument supplied: stream_options"}}`, tn.Object{"stream": true}},
		{"openai", "max_tokens", refusedCap, tn.Object{"max_tokens": 50}},
		{"openai", "store", `[{"error":{"message":"Invalid JSON payload received. Unknown name \"store\": Cannot find field."}}]`, tn.Object{"store": false}},
		{"openai", "reasoning_effort", `{"error":{"message":"\"m\" does not support thinking"}}`, tn.Object{"reasoning_effort": "low"}},
		{"anthropic", "temperature", "{\"error\":{\"message\":\"`temperature` is deprecated for this model.\"}}", tn.Object{"temperature": 0.2}},
		{"responses", "reasoning", `{"error":{"message":"Unsupported parameter: 'reasoning.effort' is not supported with this model."}}`, tn.Object{"reasoning_effort": "low"}},
	} {
		t.Run(tc.field, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tn.Options{Model: testmodel.Config{API: tc.api, Respond: refuseField(tc.field, tc.failure)}, Flags: []string{"--upstream-api", tc.api}})
			for i, key := range []string{"a", "a", "b"} {
				s := g.Session(key)
				for name, value := range tc.sent {
					s = s.With(name, value)
				}
				assert.Equal(t, tc.field, s.Say("Hi").Header.Get("X-Context-Adapted"))
				assert.Len(t, g.Model.Calls(), i+2)
			}
			assert.Equal(t, tc.field == "max_tokens", gjson.GetBytes(lastTurnCall(g).Body, "max_completion_tokens").Int() == 50)
			s := g.Session("a")
			assert.Equal(t, string(g.Model.Calls()[1].Body), replayed(t, fetch(g, s.Path("/export")).Body)[1])
		})
	}
}

func TestOnlyWhatWasRefusedAndCanBeDoneWithoutIsAdapted(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a").With("temperature", 0.2).With("tools", []any{tn.Object{"type": "function", "function": tn.Object{"name": "f"}}})
	for _, message := range []string{"This model does not support tools, whatever the temperature.", "temperature must be between 1 and 2."} {
		g.Model.SetRespond(refuseField("model", `{"error":{"message":"`+message+`"}}`))
		calls := len(g.Model.Calls())
		s.Chat(tn.User("Hi")).Refused(http.StatusBadRequest, message)
		assert.Len(t, g.Model.Calls(), calls+1)
	}
	g.Model.SetRespond(refuseField("model", `{"error":{"message":"Unknown parameter: temperature"}}`))
	s.Chat(tn.User("Hi")).Refused(http.StatusBadRequest)
	g.Model.SetRespond(nil)
	assert.Empty(t, s.Say("Hi").Header.Get("X-Context-Adapted"), "leaving it out did not help, so nothing was learned")

	g.Model.SetRespond(refuseField(`[temperature].#(==0.2)`, `{"error":{"message":"Unsupported value: 'temperature' does not support 0.2 with this model."}}`))
	assert.Equal(t, "temperature", s.Say("Hi").Header.Get("X-Context-Adapted"))
	assert.Empty(t, s.With("temperature", 1).Say("Hi").Header.Get("X-Context-Adapted"), "another value may be taken")
}

func TestATranslatedRequestWithNoSessionIsAdaptedToo(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Respond: refuseField("max_tokens", refusedCap)}})
	for i := range 2 {
		assert.Equal(t, "max_tokens", g.Do(http.MethodPost, "/v1/messages", requestTo("messages", false, "Hi")).OK().Header.Get("X-Context-Adapted"))
		assert.Len(t, g.Model.Calls(), i+2)
	}
}

func TestAnEnginesCallToAReasoningModelGetsItsCapRenamed(t *testing.T) {
	t.Parallel()
	asker, answers := newRecorder(), make(chan string, 1)
	asker.on("assemble", func(ctx context.Context, call recorded, _ any) error {
		answer, err := call.Runtime.Complete(ctx, engine.CompleteRequest{MaxTokens: 20, Messages: []engine.Message{engine.NewMessage(engine.RoleUser, "Hi")}})
		answers <- answer.Text
		return err
	})
	g := tn.Start(t, tn.Options{
		Model: testmodel.Config{Respond: refuseField("max_tokens", refusedCap)}, Engines: []engine.Engine{asker}, Flags: []string{"--engine", asker.Info().ID},
	})
	require.Empty(t, g.Session("a").Say("Hello").Header.Get("X-Context-Degraded"))
	assert.Equal(t, "Reply to message 1.", <-answers)
}

func TestReasoningThatAServerDoesNotTakeBackIsLeftOutFromThenOn(t *testing.T) {
	t.Parallel()
	const refusal = `{"error":{"message":"'messages.1' : for 'role:assistant' the following must be satisfied[('messages.1' : property 'reasoning_content' is unsupported)]"}}`
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
		if bytes.Contains(c.Body, []byte("reasoning_content")) {
			return testmodel.Response{Status: http.StatusBadRequest, Body: refusal}
		}
		return testmodel.Response{Status: http.StatusOK, Body: fmt.Sprintf(
			`{"choices":[{"message":{"role":"assistant","content":"Yes.","reasoning_content":"Thought %d."},"finish_reason":"stop"}]}`, len(c.Messages))}
	}}})
	s := g.Session("a")
	for _, text := range []string{"One", "Two", "Three", "Four"} {
		s.Say(text)
	}
	assert.Len(t, g.Model.Calls(), 5)
}
