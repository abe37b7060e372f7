package main

import (
	"encoding/json"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func readThenAnswer(c *testmodel.Call) testmodel.Response {
	if c.Messages[len(c.Messages)-1].Role == "tool" {
		return testmodel.Response{Text: "It is a cat."}
	}
	return testmodel.Response{Text: "Looking.", ToolCalls: []testmodel.ToolCall{{ID: "call_1", Name: "read", Arguments: `{"page":1}`}}}
}

// The SDK drops what its types have no place for, so a body that comes back the same has nothing else.
func TestResponsesRequestsSurviveTheOfficialTypes(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{API: "responses", Respond: readThenAnswer}, Flags: []string{"--upstream-api=responses"}})
	schema := tn.Object{"type": "object"}
	s := g.Session("a").With("tools", []tn.Object{{"type": "function", "function": tn.Object{"name": "read", "parameters": schema}}}).
		With("tool_choice", tn.Object{"type": "function", "function": tn.Object{"name": "read"}}).
		With("response_format", tn.Object{"type": "json_schema", "json_schema": tn.Object{"name": "answer", "schema": schema}}).
		With("reasoning_effort", "low").With("max_tokens", 100).With("seed", 1)
	s.Chat(tn.System("Be brief."), tn.Object{"role": "user", "content": []tn.Object{
		{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": tn.Object{"url": "data:image/png;base64,AAAA"}},
	}}).OK()
	s.Chat(tn.Result("call_1", "a cat")).OK()
	s.Say("And this?")

	require.Len(t, g.Model.Calls(), 3)
	for _, call := range g.Model.Calls() {
		var params responses.ResponseNewParams
		require.NoError(t, json.Unmarshal(call.Body, &params))
		// The SDK's decoder takes the first variant of this union that fits, which is a hosted tool.
		params.ToolChoice = responses.ResponseNewParamsToolChoiceUnion{}
		require.NoError(t, json.Unmarshal([]byte(gjson.GetBytes(call.Body, "tool_choice").Raw), &params.ToolChoice.OfFunctionTool))
		// Likewise it takes a model's message for a user's.
		for i, item := range gjson.GetBytes(call.Body, "input").Array() {
			if item.Get("role").Str == "assistant" {
				params.Input.OfInputItemList[i] = responses.ResponseInputItemUnionParam{}
				require.NoError(t, json.Unmarshal([]byte(item.Raw), &params.Input.OfInputItemList[i].OfOutputMessage))
			}
		}
		again, err := json.Marshal(params)
		require.NoError(t, err)
		assert.JSONEq(t, string(call.Body), string(again))
	}
}

func TestTheOfficialClientTakesTheResponsesTestServer(t *testing.T) {
	t.Parallel()
	model := testmodel.Start(t, testmodel.Config{API: "responses", Respond: readThenAnswer})
	client := openai.NewClient(option.WithBaseURL(model.URL), option.WithAPIKey("unused"), option.WithMaxRetries(0))
	ask := func(previous string, item responses.ResponseInputItemUnionParam) responses.ResponseNewParams {
		params := responses.ResponseNewParams{Model: "test", Input: responses.ResponseNewParamsInputUnion{OfInputItemList: responses.ResponseInputParam{item}}}
		if previous != "" {
			params.PreviousResponseID = openai.String(previous)
		}
		return params
	}
	question := responses.ResponseInputItemParamOfMessage("What is this?", responses.EasyInputMessageRoleUser)
	first, err := client.Responses.New(t.Context(), ask("", question))
	require.NoError(t, err)
	call := first.Output[1].AsFunctionCall()
	assert.Equal(t, []string{"Looking.", "read", `{"page":1}`}, []string{first.OutputText(), call.Name, call.Arguments})

	_, err = client.Responses.New(t.Context(), ask(first.ID, question))
	var refusal *openai.Error
	require.ErrorAs(t, err, &refusal)
	assert.Contains(t, refusal.Message, "No tool output found")

	result := ask(first.ID, responses.ResponseInputItemUnionParam{OfFunctionCallOutput: &responses.ResponseInputItemFunctionCallOutputParam{
		CallID: openai.String(call.CallID), Output: responses.ResponseInputItemFunctionCallOutputOutputUnionParam{OfString: openai.String("a cat")},
	}})
	stream, text := client.Responses.NewStreaming(t.Context(), result), ""
	var last responses.Response
	for stream.Next() {
		switch event := stream.Current().AsAny().(type) {
		case responses.ResponseTextDeltaEvent:
			text += event.Delta
		case responses.ResponseCompletedEvent:
			last = event.Response
		}
	}
	require.NoError(t, stream.Err())
	assert.Equal(t, []string{"It is a cat.", "It is a cat."}, []string{text, last.OutputText()})
	assert.Greater(t, last.Usage.InputTokens, first.Usage.TotalTokens)

	model.Forget()
	_, err = client.Responses.New(t.Context(), result)
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, "previous_response_not_found", refusal.Code)
}
