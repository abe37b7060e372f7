package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/testnode"
)

// assertAnthropicTypesHold fails if the SDK's types have no place for a part of body.
func assertAnthropicTypesHold(t *testing.T, body []byte) {
	t.Helper()
	var params anthropic.MessageNewParams
	require.NoError(t, json.Unmarshal(body, &params))
	again, err := json.Marshal(params)
	require.NoError(t, err)
	// The SDK adds this field as it sends.
	assert.JSONEq(t, strings.Replace(string(body), `"stream":true,`, "", 1), string(again))
}

func TestAnthropicSDKTypesHoldWhatIsSent(t *testing.T) {
	t.Parallel()
	frozen, err := os.ReadFile("../../internal/render/testdata/anthropic/anthropic-1.json")
	require.NoError(t, err)
	assertAnthropicTypesHold(t, frozen)

	g := tn.Start(t, tn.Options{Model: testmodel.Config{API: "anthropic"}, Flags: []string{"--upstream-api", "anthropic"}})
	s := g.Session("s").With("reasoning_effort", "low")
	s.Say("Hello.")
	s.With("model", "claude-haiku-4-5").Say("Again.")
	calls := g.Model.Calls()
	require.Contains(t, string(calls[1].Body), "redacted_thinking")
	for _, call := range calls {
		assertAnthropicTypesHold(t, call.Body)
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
