package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const tauWindow = 6000

// tauRuns returns each run's messages, which start with a system message.
func tauRuns(t *testing.T) (runs [][]gjson.Result) {
	for _, run := range dataLines(t, "tau-bench/airline.jsonl", "messages") {
		runs = append(runs, run.Array())
	}
	require.Len(t, runs, 100)
	return runs
}

// throughLastReply drops a tool loop or a user message that a run ends without answering.
func throughLastReply(run []gjson.Result) []gjson.Result {
	for last := run[len(run)-1]; last.Get("role").Str != "assistant" || last.Get("tool_calls.0").Exists(); last = run[len(run)-1] {
		run = run[:len(run)-1]
	}
	return run
}

// tauModel answers each session with what its driver has put in script.
func tauModel(t *testing.T, script *sync.Map) *testmodel.Model {
	return testmodel.Start(t, testmodel.Config{Window: tauWindow, Respond: func(c *testmodel.Call) testmodel.Response {
		if c.Summary {
			return testmodel.Response{Text: strings.Repeat("The customer and the agent went over a booking. ", 30)}
		}
		message, _ := script.Load(gjson.GetBytes(c.Body, "user").Str)
		return testmodel.Response{Message: json.RawMessage(message.(string))}
	}})
}

// driveTau plays one run as an application would: what it sends back of each
// reply is what the official client made of it.
func driveTau(t *testing.T, url, key string, run []gjson.Result, script *sync.Map, stream, full bool, options ...option.RequestOption) error {
	client := openai.NewClient(append(options, option.WithBaseURL(url+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0),
		option.WithHeader("X-Session-Key", key))...)
	params := openai.ChatCompletionNewParams{Model: "gpt-4o", User: openai.String(key)}
	for i, m := range run {
		if m.Get("role").Str != "assistant" {
			params.Messages = append(params.Messages, param.Override[openai.ChatCompletionMessageParamUnion](json.RawMessage(m.Raw)))
			continue
		}
		script.Store(key, m.Raw)
		reply, err := complete(t, client, params, stream)
		if err != nil {
			return fmt.Errorf("%s, message %d: %w", key, i, err)
		}
		assert.Equal(t, m.Get("content").Str, reply.Content, "%s, message %d", key, i)
		assert.Len(t, reply.ToolCalls, len(m.Get("tool_calls").Array()), "%s, message %d", key, i)
		if params.Messages = append(params.Messages, reply.ToParam()); !full {
			params.Messages = params.Messages[:1]
		}
	}
	return nil
}

func complete(t *testing.T, client openai.Client, params openai.ChatCompletionNewParams, stream bool) (openai.ChatCompletionMessage, error) {
	if !stream {
		completion, err := client.Chat.Completions.New(t.Context(), params)
		if err != nil {
			return openai.ChatCompletionMessage{}, err
		}
		return completion.Choices[0].Message, nil
	}
	var whole openai.ChatCompletionAccumulator
	chunks := client.Chat.Completions.NewStreaming(t.Context(), params)
	defer chunks.Close()
	for chunks.Next() {
		whole.AddChunk(chunks.Current())
	}
	if chunks.Err() != nil {
		return openai.ChatCompletionMessage{}, chunks.Err()
	}
	return whole.Choices[0].Message, nil
}

func requireTranscript(t *testing.T, s tn.Session, run []gjson.Result) {
	want, got := throughLastReply(run)[1:], s.Messages()
	require.Len(t, got, len(want), s.Key)
	for j := range want {
		require.JSONEq(t, want[j].Raw, got[j].Raw, "%s, message %d", s.Key, j)
	}
}

// requireEveryPromptAfterARestart holds all that the model received, summary calls included,
// against what the next process gives back, and against what each session's export does.
func requireEveryPromptAfterARestart(t *testing.T, p *process, data string, models ...*testmodel.Model) {
	p.stop(syscall.SIGKILL)
	p = startServe(t, "--data", data)
	var received, served, replayed []string
	for _, model := range models {
		for _, call := range model.Calls() {
			received = append(received, string(call.Body))
		}
	}
	for _, listed := range p.List("/api/v1/sessions") {
		s := p.Session(listed.Get("key").Str)
		for _, prompt := range s.List(s.Path("/prompts")) {
			served = append(served, s.Do(http.MethodGet, s.Path("/prompts/"+prompt.Get("id").Str), nil).OK().Body)
		}
		_, err := replay.Walk(strings.NewReader(s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body), "", func(m replay.Moment) error {
			if m.Body != nil {
				replayed = append(replayed, string(m.Body))
			}
			return nil
		})
		require.NoError(t, err)
	}
	require.True(t, slices.Equal(served, replayed), "an export gives other prompts than its gateway")
	slices.Sort(received)
	slices.Sort(served)
	require.True(t, slices.Equal(received, served), "the model received %d prompts, and %d others are reproduced", len(received), len(served))
	t.Logf("%d prompts reproduced after a restart", len(served))
}

func TestRealDataTauBench(t *testing.T) {
	runs := tauRuns(t)
	for _, mode := range []struct{ stream, full bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", mode), func(t *testing.T) {
			var script sync.Map
			model := tauModel(t, &script)
			data := t.TempDir()
			p := startServe(t, "--data", data, "--upstream", model.URL, fmt.Sprint("--context-window=", tauWindow))
			var drivers errgroup.Group
			drivers.SetLimit(8)
			for i, run := range runs {
				drivers.Go(func() error { return driveTau(t, p.URL, fmt.Sprint("run-", i), run, &script, mode.stream, mode.full) })
			}
			require.NoError(t, drivers.Wait())
			assert.Empty(t, model.Rejected())

			sent, largest := map[string][]string{}, 0
			for _, call := range model.Calls() {
				key := gjson.GetBytes(call.Body, "user").Str
				sent[key], largest = append(sent[key], string(call.Body)), max(largest, call.Tokens)
			}
			compactions := 0
			for i, run := range runs {
				s := p.Session(fmt.Sprint("run-", i))
				requireTranscript(t, s, run)
				prompts := slices.DeleteFunc(s.List(s.Path("/prompts")), func(p gjson.Result) bool { return p.Get("purpose").Str != "turn" })
				require.Len(t, prompts, len(sent[s.Key]))
				for j, prompt := range prompts {
					assert.Zero(t, prompt.Get("trimmed").Int(), "%s lost messages that no summary covers", s.Key)
					require.Equal(t, sent[s.Key][j], s.Do(http.MethodGet, s.Path("/prompts/"+prompt.Get("id").Str), nil).OK().Body)
				}
				compactions += int(s.State().Get("compactions").Int())
			}
			assert.Positive(t, compactions)
			t.Logf("%d requests, %d compactions in %d summary calls, largest prompt %d tokens",
				len(model.Calls())-len(sent[""]), compactions, len(sent[""]), largest)
			if mode.stream && mode.full {
				requireEveryPromptAfterARestart(t, p, data, model)
			}
		})
	}
}
