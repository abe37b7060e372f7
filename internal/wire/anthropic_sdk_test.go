//go:build anthropic

// Anthropic's SDK takes minutes to compile, so these tests run only with -tags anthropic.

package wire_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// throughAnthropicTypes returns what the SDK's types keep of body.
func throughAnthropicTypes(t *testing.T, body string) string {
	t.Helper()
	var params anthropic.MessageNewParams
	require.NoError(t, json.Unmarshal([]byte(body), &params))
	kept, err := json.Marshal(params)
	require.NoError(t, err)
	return string(kept)
}

func TestAnthropicSDKTypesHoldWhatIsSent(t *testing.T) {
	t.Parallel()
	frozen, err := os.ReadFile("testdata/anthropic/anthropic-1.json")
	require.NoError(t, err)
	body := strings.Replace(string(frozen), `"stream":true,`, "", 1) // the SDK adds this field as it sends
	assert.JSONEq(t, body, throughAnthropicTypes(t, body))
	assert.NotContains(t, throughAnthropicTypes(t, strings.ReplaceAll(body, "is_error", "misspelt")), "misspelt")

	g := tn.Start(t, tn.Options{Model: testmodel.Config{API: "anthropic"}, Flags: []string{"--upstream-api", "anthropic"}})
	s := g.Session("s").With("reasoning_effort", "low")
	s.Say("Hello.")
	s.With("model", "claude-haiku-4-5").Say("Again.")
	calls := g.Model.Calls()
	require.Contains(t, string(calls[1].Body), "redacted_thinking")
	for _, call := range calls {
		assert.JSONEq(t, string(call.Body), throughAnthropicTypes(t, string(call.Body)))
	}
}

func TestAnthropicSDKAcceptsTheTestServer(t *testing.T) {
	t.Parallel()
	model := testmodel.Start(t, testmodel.Config{API: "anthropic", Key: "k", Respond: func(*testmodel.Call) testmodel.Response {
		return testmodel.Response{Text: "Reading.", ToolCalls: []testmodel.ToolCall{{Name: "read"}, {Name: "read", Arguments: `{"path":"é"}`}}}
	}})
	messages := anthropic.NewMessageService(option.WithBaseURL(strings.TrimSuffix(model.URL, "v1")), option.WithAPIKey("k"), option.WithMaxRetries(0))
	params := anthropic.MessageNewParams{
		Model: "test", MaxTokens: 2000, Thinking: anthropic.ThinkingConfigParamOfEnabled(1024),
		Tools:    []anthropic.ToolUnionParam{anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{Properties: tn.Object{}}, "read")},
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Read."))},
	}
	answer := func(reply anthropic.Message) {
		require.Len(t, reply.Content, 5)
		assert.Equal(t, anthropic.StopReasonToolUse, reply.StopReason)
		assert.Equal(t, testmodel.Reasoning, reply.Content[0].Thinking)
		assert.Equal(t, "Reading.", reply.Content[2].Text)
		assert.JSONEq(t, `{"path":"é"}`, string(reply.Content[4].Input))
		assert.Positive(t, reply.Usage.InputTokens)
		assert.Positive(t, reply.Usage.OutputTokens)
		params.Messages = append(params.Messages, reply.ToParam(), anthropic.NewUserMessage(
			anthropic.NewToolResultBlock(reply.Content[3].ID, "one", false), anthropic.NewToolResultBlock(reply.Content[4].ID, "two", true)))
	}

	var streamed anthropic.Message
	stream := messages.NewStreaming(t.Context(), params)
	for stream.Next() {
		require.NoError(t, streamed.Accumulate(stream.Current()))
	}
	require.NoError(t, stream.Err())
	answer(streamed)
	whole, err := messages.New(t.Context(), params)
	require.NoError(t, err)
	answer(*whole)

	params.Messages[1].Content[0].OfThinking.Thinking = "Something else."
	_, err = messages.New(t.Context(), params)
	require.ErrorAs(t, err, new(*anthropic.Error))
	assert.ErrorContains(t, err, "invalid signature")
}

func TestAnthropicSDKTakesRoundsForOneMessage(t *testing.T) {
	t.Parallel()
	c := messagesClient
	c.fold = func(t *testing.T, events []wire.Event) engine.JSON {
		t.Helper()
		var message anthropic.Message
		for _, e := range events {
			var event anthropic.MessageStreamEventUnion
			require.NoError(t, json.Unmarshal([]byte(e.Data), &event))
			require.NoError(t, message.Accumulate(event))
		}
		return canonical(t, message.RawJSON())
	}
	playScripts(t, c)
}
