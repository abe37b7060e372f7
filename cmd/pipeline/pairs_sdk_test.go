//go:build anthropic

// Anthropic's SDK takes minutes to compile, so this test runs only with -tags anthropic.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
)

// sdkClient is an application on an official SDK. It keeps its own history, with each reply as the SDK made it.
type sdkClient interface {
	user(text string)
	result(callID, text string)
	// ask returns the reply as [meaningOf] would, and its calls' ids.
	ask(ctx context.Context, stream bool) (meaning string, callIDs []string, _ error)
}

var sdkClients = map[string]func(t *testing.T, base, model, system string, tools []string) sdkClient{
	"openai": newChatClient, "anthropic": newMessagesClient, "responses": newResponsesClient,
}

func callMeaning(name, arguments string) string {
	var value any
	_ = json.Unmarshal([]byte(arguments), &value) // broken arguments then differ
	sorted, _ := json.Marshal(value)
	return " " + name + string(sorted)
}

// meaningOf gives what a chat message says, without the ids, which a run repeats and APIs may not.
func meaningOf(m gjson.Result) string {
	meaning := []string{m.Get("content").Str}
	for _, call := range m.Get("tool_calls").Array() {
		meaning = append(meaning, callMeaning(call.Get("function.name").Str, call.Get("function.arguments").Str))
	}
	return strings.Join(meaning, "")
}

func TestRealDataOfficialSDKsOnEveryPairOfAPIs(t *testing.T) {
	runs := tauRuns(t)
	if testing.Short() {
		runs = runs[:len(runs)/4]
	}
	for backend := range sdkClients {
		t.Run("to "+backend, func(t *testing.T) {
			var script sync.Map
			model := testmodel.Start(t, testmodel.Config{API: backend, Window: 2 * tauWindow, Respond: func(c *testmodel.Call) testmodel.Response {
				if c.Summary {
					return testmodel.Response{Text: strings.Repeat("The customer and the agent went over a booking. ", 30)}
				}
				message, _ := script.Load(c.Model)
				return testmodel.Response{Message: json.RawMessage(message.(string))}
			}})
			data, config := t.TempDir(), filepath.Join(t.TempDir(), "pipeline.yaml")
			require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "upstream: %s\nupstream-api: %s\ncontext-window: %d\n", model.URL, backend, tauWindow), 0o600))
			p := startServe(t, "--data", data, "--config", config)
			for name, newClient := range sdkClients {
				for _, stream := range []bool{false, true} {
					keyOf := func(i int) string { return fmt.Sprintf("%s-%t-%d", name, stream, i) }
					var drivers errgroup.Group
					drivers.SetLimit(8)
					for i, run := range runs {
						client := newClient(t, p.URL+"/s/"+keyOf(i), keyOf(i), run[0].Get("content").Str, toolNamesIn(run))
						drivers.Go(func() error { return driveSDK(t, client, keyOf(i), run, &script, stream) })
					}
					require.NoError(t, drivers.Wait())
					compactions := 0
					for i, run := range runs {
						s := p.Session(keyOf(i))
						want, got := throughLastReply(run)[1:], s.Messages()
						require.Len(t, got, len(want), s.Key)
						for j := range want {
							require.Equal(t, want[j].Get("role").Str+meaningOf(want[j]), got[j].Get("role").Str+meaningOf(got[j]), "%s, message %d", s.Key, j)
						}
						compactions += int(s.State().Get("compactions").Int())
					}
					assert.Positive(t, compactions)
					t.Logf("from %s, stream %t: %d compactions", name, stream, compactions)
				}
			}
			for _, call := range model.Rejected() {
				require.Fail(t, "the model refused a prompt", "%s: %s", call.Model, call.Rejected)
			}
			requireEveryPromptAfterARestart(t, p, data, model)
		})
	}
}

func toolNamesIn(run []gjson.Result) (names []string) {
	for _, m := range run {
		for _, name := range m.Get("tool_calls.#.function.name").Array() {
			names = append(names, name.Str)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func driveSDK(t *testing.T, client sdkClient, key string, run []gjson.Result, script *sync.Map, stream bool) error {
	var callIDs []string
	for i, m := range run[1:] {
		switch m.Get("role").Str {
		case "user":
			client.user(m.Get("content").Str)
		case "tool":
			client.result(callIDs[0], m.Get("content").Str)
			callIDs = callIDs[1:]
		default:
			script.Store(key, m.Raw)
			meaning, ids, err := client.ask(t.Context(), stream)
			if err != nil || meaning != meaningOf(m) {
				return fmt.Errorf("%s, message %d: got %q for %q (%w)", key, i+1, meaning, meaningOf(m), err)
			}
			callIDs = ids
		}
	}
	return nil
}

func openAIClient(base string) openai.Client {
	return openai.NewClient(option.WithBaseURL(base+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0))
}

type chatClient struct {
	t      *testing.T
	client openai.Client
	params openai.ChatCompletionNewParams
}

func newChatClient(t *testing.T, base, model, system string, tools []string) sdkClient {
	c := &chatClient{t, openAIClient(base), openai.ChatCompletionNewParams{Model: model}}
	c.params.Messages = append(c.params.Messages, openai.SystemMessage(system))
	for _, name := range tools {
		c.params.Tools = append(c.params.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: name}))
	}
	return c
}

func (c *chatClient) user(text string) {
	c.params.Messages = append(c.params.Messages, openai.UserMessage(text))
}

func (c *chatClient) result(callID, text string) {
	c.params.Messages = append(c.params.Messages, openai.ToolMessage(text, callID))
}

func (c *chatClient) ask(_ context.Context, stream bool) (meaning string, callIDs []string, _ error) {
	reply, err := complete(c.t, c.client, c.params, stream)
	c.params.Messages, meaning = append(c.params.Messages, reply.ToParam()), reply.Content
	for _, call := range reply.ToolCalls {
		meaning, callIDs = meaning+callMeaning(call.Function.Name, call.Function.Arguments), append(callIDs, call.ID)
	}
	return meaning, callIDs, err
}

type messagesClient struct {
	client anthropic.Client
	params anthropic.MessageNewParams
}

func newMessagesClient(_ *testing.T, base, model, system string, tools []string) sdkClient {
	c := &messagesClient{
		anthropic.NewClient(anthropicoption.WithBaseURL(base), anthropicoption.WithAPIKey("unused"), anthropicoption.WithMaxRetries(0)),
		anthropic.MessageNewParams{Model: model, MaxTokens: 1024, System: []anthropic.TextBlockParam{{Text: system}}},
	}
	for _, name := range tools {
		c.params.Tools = append(c.params.Tools, anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{Properties: map[string]any{}}, name))
	}
	return c
}

func (c *messagesClient) user(text string) {
	c.params.Messages = append(c.params.Messages, anthropic.NewUserMessage(anthropic.NewTextBlock(text)))
}

func (c *messagesClient) result(callID, text string) {
	c.params.Messages = append(c.params.Messages, anthropic.NewUserMessage(anthropic.NewToolResultBlock(callID, text, false)))
}

func (c *messagesClient) ask(ctx context.Context, stream bool) (meaning string, callIDs []string, err error) {
	reply := &anthropic.Message{}
	if stream {
		events := c.client.Messages.NewStreaming(ctx, c.params)
		defer events.Close()
		for err == nil && events.Next() {
			err = reply.Accumulate(events.Current())
		}
		err = errors.Join(err, events.Err())
	} else {
		reply, err = c.client.Messages.New(ctx, c.params)
	}
	if err != nil {
		return "", nil, err
	}
	c.params.Messages = append(c.params.Messages, reply.ToParam())
	for _, block := range reply.Content {
		if meaning += block.Text; block.Type == "tool_use" {
			meaning, callIDs = meaning+callMeaning(block.Name, string(block.Input)), append(callIDs, block.ID)
		}
	}
	if calls := reply.StopReason == anthropic.StopReasonToolUse; calls != (len(callIDs) > 0) || reply.Usage.OutputTokens == 0 {
		err = fmt.Errorf("the reply stopped for %q, after %d tokens", reply.StopReason, reply.Usage.OutputTokens)
	}
	return meaning, callIDs, err
}

type responsesClient struct {
	client openai.Client
	params responses.ResponseNewParams
}

func newResponsesClient(_ *testing.T, base, model, system string, tools []string) sdkClient {
	c := &responsesClient{openAIClient(base), responses.ResponseNewParams{Model: model, Instructions: openai.String(system)}}
	for _, name := range tools {
		c.params.Tools = append(c.params.Tools, responses.ToolParamOfFunction(name, map[string]any{"type": "object"}, false))
	}
	return c
}

func (c *responsesClient) add(item responses.ResponseInputItemUnionParam) {
	c.params.Input.OfInputItemList = append(c.params.Input.OfInputItemList, item)
}

func (c *responsesClient) user(text string) {
	c.add(responses.ResponseInputItemParamOfMessage(text, responses.EasyInputMessageRoleUser))
}

func (c *responsesClient) result(callID, text string) {
	item, _ := json.Marshal(map[string]string{"type": "function_call_output", "call_id": callID, "output": text})
	c.add(param.Override[responses.ResponseInputItemUnionParam](json.RawMessage(item)))
}

func (c *responsesClient) ask(ctx context.Context, stream bool) (meaning string, callIDs []string, err error) {
	reply := &responses.Response{}
	if stream {
		reply, err = c.stream(ctx)
	} else {
		reply, err = c.client.Responses.New(ctx, c.params)
	}
	if err != nil {
		return "", nil, err
	}
	meaning = reply.OutputText()
	for _, item := range reply.Output {
		c.add(param.Override[responses.ResponseInputItemUnionParam](json.RawMessage(item.RawJSON())))
		if item.Type == "function_call" {
			call := item.AsFunctionCall()
			meaning, callIDs = meaning+callMeaning(call.Name, call.Arguments), append(callIDs, call.CallID)
		}
	}
	return meaning, callIDs, nil
}

// stream also holds the deltas to the response that they end in.
func (c *responsesClient) stream(ctx context.Context) (*responses.Response, error) {
	events := c.client.Responses.NewStreaming(ctx, c.params)
	defer events.Close()
	var text strings.Builder
	for events.Next() {
		switch e := events.Current(); {
		case e.Type == "response.output_text.delta":
			text.WriteString(e.Delta)
		case e.Type == "response.completed" && e.Response.OutputText() == text.String():
			return &e.Response, nil
		}
	}
	return nil, errors.Join(errors.New("no response completed with the streamed text"), events.Err())
}
