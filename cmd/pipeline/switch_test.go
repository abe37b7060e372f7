package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
)

// strictBackends names a backend, and its one model, for each profile and each other API.
var strictBackends = []string{"compatible", "openai", "mistral", "qwen", "gemini", "deepseek", "anthropic", "responses"}

// sessionTag is how a system prompt tells the test models whose script to follow.
var sessionTag = regexp.MustCompile(`\[session (\S+)\]`)

// providers is the real program with a strict server behind each backend.
type providers struct {
	*process
	data   string
	models map[string]*testmodel.Model
	// script holds the next response for each session.
	script sync.Map

	mu sync.Mutex
	// switches counts the moves from one backend to another, and loopSwitches those inside a tool loop.
	switches, loopSwitches map[[2]string]int
}

func startProviders(t *testing.T, window int) *providers {
	p := &providers{data: t.TempDir(), models: map[string]*testmodel.Model{}, switches: map[[2]string]int{}, loopSwitches: map[[2]string]int{}}
	backends, models := "backends:\n", "models:\n"
	for _, name := range strictBackends {
		cfg, kind := testmodel.Config{Profile: name, Window: window, Respond: p.respond}, "api: openai, profile: "+name
		if name == "anthropic" || name == "responses" {
			cfg.API, cfg.Profile, kind = name, "", "api: "+name
		}
		p.models[name] = testmodel.Start(t, cfg)
		backends += fmt.Sprintf("  %s: {%s, url: %q}\n", name, kind, p.models[name].URL)
		models += fmt.Sprintf("  %s: {backend: %[1]s, context-window: %d}\n", name, window)
	}
	config := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(config, []byte(backends+models), 0o600))
	p.process = startServe(t, "--data", p.data, "--config", config)
	return p
}

func (p *providers) respond(c *testmodel.Call) testmodel.Response {
	if c.Summary {
		return testmodel.Response{Text: strings.Repeat("They went over the work so far. ", 30)}
	}
	response, _ := p.script.Load(sessionTag.FindStringSubmatch(c.Messages[0].Text)[1])
	return response.(testmodel.Response)
}

// tour returns the backends in an order that, repeated, has every ordered pair as neighbours.
func tour() (order []string) {
	for i, first := range strictBackends {
		for _, second := range strictBackends[i+1:] {
			order = append(order, first, second)
		}
	}
	return order
}

// recordedStep is one request of a recorded conversation, and what the model did with it.
type recordedStep struct {
	messages []recordedMessage
	reply    testmodel.Response
}

// recordedMessage is a user's, or else the result of the call that was recorded with that id.
type recordedMessage struct{ text, callID string }

// recording is a conversation to play through the gateway.
type recording struct {
	key, system string
	steps       []recordedStep
	// start is its first place in the tour, and stay how many requests it makes at each.
	start, stay int
	// resend sends the whole history, as the official client made it, with each request.
	resend bool
}

func (p *providers) play(t *testing.T, r recording) error {
	client := openai.NewClient(option.WithBaseURL(p.URL+"/s/"+r.key+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0))
	params := openai.ChatCompletionNewParams{Tools: declaredTools(r.steps), MaxTokens: openai.Int(1000), Store: openai.Bool(true)}
	params.Messages = append(params.Messages, openai.SystemMessage(fmt.Sprintf("[session %s] %s", r.key, r.system)))
	order, ids := tour(), map[string]string{}
	for i, step := range r.steps {
		for _, m := range step.messages {
			message := openai.UserMessage(m.text)
			if m.callID != "" {
				message = openai.ToolMessage(m.text, ids[m.callID])
			}
			params.Messages = append(params.Messages, message)
		}
		backend := order[(r.start+i/r.stay)%len(order)]
		p.count(params.Model, backend, step)
		params.Model = backend
		p.script.Store(r.key, step.reply)
		reply, err := complete(t, client, params, (r.start+i)%3 == 0)
		if err == nil && (reply.Content != step.reply.Text || len(reply.ToolCalls) != len(step.reply.ToolCalls)) {
			err = fmt.Errorf("the reply was changed: %+v", reply)
		}
		if err != nil {
			return fmt.Errorf("%s, request %d, to %s: %w", r.key, i, backend, err)
		}
		for j, call := range reply.ToolCalls { // a provider may have ids of its own
			ids[step.reply.ToolCalls[j].ID] = call.ID
		}
		if params.Messages = append(params.Messages, reply.ToParam()); !r.resend {
			params.Messages = params.Messages[:1]
		}
	}
	return nil
}

func (p *providers) count(from, to string, step recordedStep) {
	if from == "" || from == to {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.switches[[2]string{from, to}]++; step.messages[0].callID != "" {
		p.loopSwitches[[2]string{from, to}]++
	}
}

func declaredTools(steps []recordedStep) (tools []openai.ChatCompletionToolUnionParam) {
	var names []string
	for _, step := range steps {
		for _, call := range step.reply.ToolCalls {
			if !slices.Contains(names, call.Name) {
				names = append(names, call.Name)
				tools = append(tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
					Name: call.Name, Parameters: openai.FunctionParameters{"type": "object"},
				}))
			}
		}
	}
	return tools
}

// requireAllAccepted holds what each backend received against its rules, OpenAI's types and the log.
func (p *providers) requireAllAccepted(t *testing.T) {
	pairs, summaries := len(strictBackends)*(len(strictBackends)-1), 0
	assert.Len(t, p.switches, pairs)
	var models []*testmodel.Model
	for name, model := range p.models {
		models = append(models, model)
		for _, call := range model.Calls() {
			require.Empty(t, call.Rejected, name)
			requireOfficialTypes(t, name, call)
			if call.Summary {
				summaries++
			}
			if strings.Contains(string(call.Body), `"thought_signature":`) {
				require.Contains(t, []string{"gemini", "compatible"}, name)
			}
		}
	}
	assert.Positive(t, summaries)
	t.Logf("%d switches, %d of them in a tool loop, which cover %d of %d pairs; %d summary calls",
		total(p.switches), total(p.loopSwitches), len(p.loopSwitches), pairs, summaries)
	requireEveryPromptAfterARestart(t, p.process, p.data, models...)
}

func total(counts map[[2]string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

// requireOfficialTypes also looks at each message, since the SDK skips one that it cannot place.
func requireOfficialTypes(t *testing.T, backend string, call testmodel.Call) {
	switch backend {
	case "anthropic":
	case "responses":
		var params responses.ResponseNewParams
		require.NoError(t, json.Unmarshal(call.Body, &params))
		require.Len(t, params.Input.OfInputItemList, len(gjson.GetBytes(call.Body, "input").Array()))
	default:
		var params openai.ChatCompletionNewParams
		require.NoError(t, json.Unmarshal(call.Body, &params), backend)
		require.Len(t, params.Messages, len(call.Messages), backend)
		for i, m := range params.Messages {
			known := map[string]bool{
				"system": m.OfSystem != nil, "user": m.OfUser != nil, "tool": m.OfTool != nil,
				"assistant": m.OfAssistant != nil && len(m.OfAssistant.ToolCalls) == len(call.Messages[i].ToolCalls),
			}
			require.True(t, known[call.Messages[i].Role], "%s: %s", backend, call.Messages[i].Raw)
		}
	}
}
