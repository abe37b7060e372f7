package wire_test

import (
	"encoding/json"
	"testing"

	"github.com/openai/openai-go/v3"
	sdk "github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

// client is a strict client of one API, which has the tool read.
type client struct {
	api wire.API
	// request is a first one, and history the member of it that has the conversation.
	request engine.JSON
	history string
	// fold checks a stream, and returns the response that it adds up to.
	fold func(*testing.T, []wire.Event) engine.JSON
	// echo returns what the client adds to its history for a response.
	echo func(response engine.JSON) []engine.JSON
	// The paths are into a response. Ends and calls are the two values at endPath.
	textPath, endPath, inputPath, outputPath string
	ends, calls                              string
}

var chatClient = client{
	api: chat.API, history: "messages", fold: foldChunks,
	request: `{"model":"m","stream_options":{"include_usage":true},"reasoning_effort":"low","messages":[{"role":"user","content":"Hi."}],` +
		`"tools":[{"type":"function","function":{"name":"read","parameters":{"type":"object"}}}]}`,
	echo: func(response engine.JSON) []engine.JSON {
		return []engine.JSON{engine.JSON(gjson.Get(string(response), "choices.0.message").Raw)}
	},
	textPath: "choices.0.message.content", endPath: "choices.0.finish_reason", inputPath: "usage.prompt_tokens", outputPath: "usage.completion_tokens",
	ends: "stop", calls: "tool_calls",
}

var messagesClient = client{
	api: anthropic.API, history: "messages", fold: foldBlocks,
	request: `{"model":"m","max_tokens":4000,"thinking":{"type":"enabled","budget_tokens":1024},"messages":[{"role":"user","content":"Hi."}],` +
		`"tools":[{"name":"read","input_schema":{"type":"object"}}]}`,
	echo: func(response engine.JSON) []engine.JSON {
		return []engine.JSON{engine.ObjectOf("role", `"assistant"`, "content", response.Get("content"))}
	},
	textPath: "content.#.text", endPath: "stop_reason", inputPath: "usage.input_tokens", outputPath: "usage.output_tokens",
	ends: "end_turn", calls: "tool_use",
}

var responsesClient = client{
	api: responses.API, history: "input", fold: foldItems,
	request: `{"model":"m","reasoning":{"effort":"low"},"input":[{"role":"user","content":"Hi."}],` +
		`"tools":[{"type":"function","name":"read","parameters":{"type":"object"},"strict":false}]}`,
	echo: func(response engine.JSON) (items []engine.JSON) {
		for item := range response.Get("output").Elements() {
			items = append(items, item)
		}
		return items
	},
	textPath: "output.#.content.0.text", endPath: "status", inputPath: "usage.input_tokens", outputPath: "usage.output_tokens",
	ends: "completed", calls: "completed",
}

var clients = []client{chatClient, messagesClient, responsesClient}

func canonical(t *testing.T, text string) engine.JSON {
	t.Helper()
	j, err := engine.ParseJSON([]byte(text))
	require.NoError(t, err, text)
	return j
}

func foldChunks(t *testing.T, events []wire.Event) engine.JSON {
	t.Helper()
	require.Equal(t, wire.DoneMarker, events[len(events)-1].Data)
	var sum openai.ChatCompletionAccumulator
	counts := map[string]int{}
	for _, e := range events[:len(events)-1] {
		var chunk openai.ChatCompletionChunk
		require.NoError(t, json.Unmarshal([]byte(e.Data), &chunk))
		require.True(t, sum.AddChunk(chunk), e.Data)
		for _, path := range []string{"choices.0.delta.role", "choices.0.finish_reason", "usage"} {
			if gjson.Get(e.Data, path).Type != gjson.Null {
				counts[path]++
			}
		}
	}
	require.Equal(t, map[string]int{"choices.0.delta.role": 1, "choices.0.finish_reason": 1, "usage": 1}, counts)
	folded := sum.Choices[0]
	message, err := json.Marshal(folded.Message.ToParam())
	require.NoError(t, err)
	usage, err := json.Marshal(sum.Usage)
	require.NoError(t, err)
	choice := engine.ObjectOf("message", canonical(t, string(message)), "finish_reason", engine.JSONString(folded.FinishReason))
	return engine.ObjectOf("id", engine.JSONString(sum.ID), "choices", "["+choice+"]", "usage", canonical(t, string(usage)))
}

// foldBlocks stands in for Anthropic's SDK, which is too slow to compile for every run.
func foldBlocks(t *testing.T, events []wire.Event) (message engine.JSON) {
	t.Helper()
	var blocks []engine.JSON
	var open engine.JSON
	var input string
	for i, e := range events {
		data := canonical(t, e.Data)
		require.Equal(t, e.Name, wire.TextOf(data.Get("type")))
		require.Equal(t, i == 0, e.Name == "message_start", e.Data)
		require.Equal(t, i == len(events)-2, e.Name == "message_delta", e.Data)
		require.Equal(t, i == len(events)-1, e.Name == "message_stop", e.Data)
		if index := data.Get("index"); index != "" {
			require.Equal(t, wire.Number(len(blocks)), index, e.Data)
			require.Equal(t, open == "", e.Name == "content_block_start", e.Data)
		}
		switch e.Name {
		case "message_start":
			message = data.Get("message")
		case "content_block_start":
			open, input = data.Get("content_block"), ""
		case "content_block_delta":
			input += wire.TextOf(data.Get("delta").Get("partial_json"))
			for name, piece := range data.Get("delta").Without("type", "partial_json").Members() {
				open = open.With(name, engine.JSONString(wire.TextOf(open.Get(name))+wire.TextOf(piece)))
			}
		case "content_block_stop":
			if input != "" {
				open = open.With("input", canonical(t, input))
			}
			blocks, open = append(blocks, open), ""
		case "message_delta":
			message = message.With("stop_reason", data.Get("delta").Get("stop_reason"))
			for name, count := range data.Get("usage").Members() {
				message = message.With("usage", message.Get("usage").With(name, count))
			}
		}
	}
	require.Empty(t, open)
	return message.With("content", wire.Array(blocks))
}

func foldItems(t *testing.T, events []wire.Event) (response engine.JSON) {
	t.Helper()
	var sum sdk.ResponseAccumulator
	var done []engine.JSON
	ids, deltas := map[engine.JSON]bool{}, ""
	var open engine.JSON
	for i, e := range events {
		data := canonical(t, e.Data)
		require.Equal(t, wire.Number(i), data.Get("sequence_number"), e.Data)
		require.Equal(t, i == 0, e.Name == "response.created", e.Data)
		require.Equal(t, i == len(events)-1, e.Name == "response.completed", e.Data)
		var event sdk.ResponsesServerEventUnion
		require.NoError(t, json.Unmarshal([]byte(e.Data), &event))
		require.NoError(t, sum.AddEvent(event), e.Data)
		if index := data.Get("output_index"); index != "" {
			require.Equal(t, wire.Number(len(done)), index, e.Data)
		}
		if id := data.Get("item_id"); id != "" {
			require.Equal(t, open, id)
		}
		switch e.Name {
		case "response.output_item.added":
			open = data.Get("item").Get("id")
			require.False(t, ids[open], "two items have the id %s", open)
			ids[open] = true
		case "response.output_text.delta":
			deltas += wire.TextOf(data.Get("delta"))
		case "response.output_item.done":
			done = append(done, data.Get("item"))
		}
		if e.Name != "response.completed" {
			require.Equal(t, deltas, sum.Snapshot().OutputText(), e.Data)
		}
		response = data.Get("response")
	}
	require.JSONEq(t, string(wire.Array(done)), string(response.Get("output")))
	return response
}
