package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// dataLines returns what each line of a public file has at a path, where it has anything.
func dataLines(t *testing.T, file, path string) (values []gjson.Result) {
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to the folder of public data")
	}
	text, err := os.ReadFile(filepath.Join(dir, file))
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		if value := gjson.Get(line, path); value.Exists() {
			values = append(values, value)
		}
	}
	return values
}

// chatSteps cuts chat messages into requests. What ends them with no reply is dropped.
func chatSteps(messages []gjson.Result) (steps []recordedStep) {
	var next recordedStep
	for _, m := range messages {
		if m.Get("role").Str != "assistant" {
			next.messages = append(next.messages, recordedMessage{m.Get("content").Str, m.Get("tool_call_id").Str})
			continue
		}
		next.reply.Text = m.Get("content").Str
		for _, c := range m.Get("tool_calls").Array() {
			next.reply.ToolCalls = append(next.reply.ToolCalls, testmodel.ToolCall{
				ID: c.Get("id").Str, Name: c.Get("function.name").Str, Arguments: c.Get("function.arguments").Str,
			})
		}
		steps, next = append(steps, next), recordedStep{}
	}
	return steps
}

// piSteps plays an aborted reply as far as it got: empty, or with calls that are never answered.
// A reply that follows another had no request of its own, and is dropped.
func piSteps(messages []gjson.Result) (steps []recordedStep) {
	var next recordedStep
	for _, m := range messages {
		var texts []string
		for _, block := range m.Get("content").Array() {
			switch block.Get("type").Str {
			case "text":
				texts = append(texts, block.Get("text").Str)
			case "toolCall":
				next.reply.ToolCalls = append(next.reply.ToolCalls, testmodel.ToolCall{
					ID: block.Get("id").Str, Name: block.Get("name").Str, Arguments: block.Get("arguments").Raw,
				})
			}
		}
		switch text := strings.Join(texts, "\n"); m.Get("role").Str {
		case "user":
			next.messages = append(next.messages, recordedMessage{text: text})
		case "toolResult":
			next.messages = append(next.messages, recordedMessage{text, m.Get("toolCallId").Str})
		default:
			if next.reply.Text = text; len(next.messages) > 0 {
				steps = append(steps, next)
			}
			next = recordedStep{}
		}
	}
	return steps
}

func TestRealDataPiSessionSwitchesProviders(t *testing.T) {
	t.Parallel()
	messages := dataLines(t, "pi/large-session.jsonl", "message")
	require.Len(t, messages, 914)
	p, steps := startProviders(t, 16_000), piSteps(messages)
	require.NoError(t, p.play(t, recording{key: "pi", system: "You write code.", steps: steps, stay: 2}))
	t.Logf("%d requests, %d compactions", len(steps), p.Session("pi").State().Get("compactions").Int())
	p.requireAllAccepted(t)
}

func TestRealDataTauBenchSwitchesProviders(t *testing.T) {
	t.Parallel()
	runs := tauRuns(t)
	p, requests := startProviders(t, tauWindow), 0
	var drivers errgroup.Group
	drivers.SetLimit(8)
	for i, run := range runs {
		r := recording{
			key: fmt.Sprint("run-", i), system: run[0].Get("content").Str, steps: chatSteps(run[1:]),
			start: i, stay: 1 + i%3, resend: i%2 == 0,
		}
		requests += len(r.steps)
		drivers.Go(func() error { return p.play(t, r) })
	}
	require.NoError(t, drivers.Wait())
	for i, run := range runs {
		s := p.Session(fmt.Sprint("run-", i))
		assert.Len(t, s.Messages(), len(throughLastReply(run))-1, s.Key)
		assert.Empty(t, s.Events("session.branched"), "%s: a history that is sent again must be recognised", s.Key)
	}
	t.Logf("%d requests", requests)
	assert.Len(t, p.loopSwitches, len(p.switches))
	p.requireAllAccepted(t)
}

func TestRealDataChineseDialoguesStayInASmallWindow(t *testing.T) {
	t.Parallel()
	const window = 4000
	var messages []gjson.Result
	for _, dialogue := range dataLines(t, "kdconv/film.jsonl", "messages") {
		messages = append(messages, dialogue.Array()...)
	}
	steps := chatSteps(messages)
	for _, scale := range []float64{1, 2} {
		t.Run(fmt.Sprint("the model counts ", scale, " times as much"), func(t *testing.T) {
			t.Parallel()
			p := &providers{}
			model := testmodel.Start(t, testmodel.Config{Window: window, Scale: scale, Respond: func(c *testmodel.Call) testmodel.Response {
				if c.Summary {
					return testmodel.Response{Text: strings.Repeat("他们聊了几部电影的导演、演员和票房。", 10)}
				}
				return p.respond(c)
			}})
			p.process = startServe(t, "--data", t.TempDir(), "--upstream", model.URL, fmt.Sprint("--context-window=", window))
			s := p.Session("film")
			for _, step := range steps {
				p.script.Store(s.Key, step.reply)
				request := []any{tn.System("[session film]")}
				for _, m := range step.messages {
					request = append(request, tn.User(m.text))
				}
				require.Empty(t, s.Chat(request...).OK().Header.Get("X-Context-Trimmed"))
			}
			largest := 0
			for _, call := range model.Calls() {
				require.Empty(t, call.Rejected)
				largest = max(largest, call.Tokens)
			}
			assert.Len(t, s.Messages(), len(messages))
			assert.Greater(t, largest, window/2, "most of the window is used")
			t.Logf("%d messages in %d requests, %d compactions, %d model calls, largest prompt %d tokens",
				len(messages), len(steps), s.State().Get("compactions").Int(), len(model.Calls()), largest)
		})
	}
}
