package wire_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
	"github.com/turnpipe/turnpipe/projections"
)

var engineTools = []engine.Tool{{Name: "recall", Description: "Looks back.", Parameters: `{"properties":{"q":{"type":"string"}}}`}, {Name: "recall_all"}}

func isEngines(name string) bool { return strings.HasPrefix(name, "recall") }

// modelCall is one round, given the call with its Client, Unique and Relay.
type modelCall func(wire.Call) (wire.Reply, error)

// exchange is what a client has got for one request, and what the model gave for it.
type exchange struct {
	client
	req      *wire.Request
	reply    wire.Reply
	sent     []wire.Event
	original []wire.Event
	rounds   []wire.Reply
}

func (c client) parse(t *testing.T, body engine.JSON) *wire.Request {
	t.Helper()
	req, problem := c.api.Parse(body, 99)
	require.Nil(t, problem)
	return req
}

// play does what a host does. A call that fails is followed by the next.
func (c client) play(t *testing.T, stream bool, calls ...modelCall) *exchange {
	t.Helper()
	x := &exchange{client: c, req: c.parse(t, c.request.With("stream", wire.Flag(stream)))}
	offered := *x.req
	offered.Tools = c.api.WithTools(offered.Tools, engineTools)
	rounds := c.api.NewRounds(x.req, isEngines)
	for i, ask := range calls {
		call, before := wire.Call{Client: &offered, Unique: fmt.Sprint("u", i)}, len(x.sent)
		if stream {
			call.Relay = func(e wire.Event, _ string) error {
				x.original, x.sent = append(x.original, e), append(x.sent, rounds.Pass(e)...)
				return nil
			}
		}
		rounds.Begin()
		reply, err := ask(call)
		if err != nil {
			require.Len(t, x.sent, before, "it cannot be retried: %v", err)
			continue
		}
		given := fmt.Sprintf("%#v", reply)
		if i < len(calls)-1 {
			x.sent = append(x.sent, rounds.Continue(reply)...)
		} else {
			x.reply = rounds.Finish(reply)
		}
		require.Equal(t, given, fmt.Sprintf("%#v", reply), "the model's reply was changed")
		x.rounds = append(x.rounds, reply)
	}
	if stream && x.reply.Held == nil {
		x.sent = append(x.sent, c.api.Stream(x.req, c.api.Join(x.req, x.reply))...)
	}
	x.sent = append(x.sent, x.reply.Held...)
	return x
}

// forms returns the response in each way that the client can get it: live, and from what the log keeps.
func (x *exchange) forms(t *testing.T) []engine.JSON {
	t.Helper()
	logged := wire.Reply{Envelope: x.reply.Envelope, Repeated: x.reply.Repeated}
	stored, err := json.Marshal(x.reply.Message)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(stored, &logged.Message))
	whole := x.api.Join(x.req, logged)
	require.Equal(t, whole, x.api.Join(x.req, x.reply))
	if !x.req.Stream {
		require.Empty(t, x.sent)
		return []engine.JSON{whole}
	}
	return []engine.JSON{whole, x.fold(t, x.sent), x.fold(t, x.api.Stream(x.req, whole))}
}

// check takes the text that the client is to get, and the arguments of its calls.
func (x *exchange) check(t *testing.T, text string, arguments ...string) {
	t.Helper()
	assert.NotContains(t, fmt.Sprint(x.sent), "recall")
	assert.NotContains(t, fmt.Sprint(x.sent), "secret")
	forms := x.forms(t)
	var input, output int
	for _, round := range x.rounds {
		response := gjson.Parse(string(x.api.Join(x.req, round)))
		input, output = input+int(response.Get(x.inputPath).Int()), output+int(response.Get(x.outputPath).Int())
	}
	for _, response := range forms {
		got := gjson.Parse(string(response))
		assert.NotContains(t, got.Raw, "recall")
		assert.Equal(t, forms[0].Get("id"), response.Get("id"))
		var said strings.Builder
		for _, piece := range got.Get(x.textPath).Array() {
			said.WriteString(piece.Str)
		}
		assert.Equal(t, text, said.String())
		assert.Equal(t, map[bool]string{true: x.calls, false: x.ends}[len(arguments) > 0], got.Get(x.endPath).Str)
		assert.Equal(t, []int{input, output}, []int{int(got.Get(x.inputPath).Int()), int(got.Get(x.outputPath).Int())})

		history := append(slices.Collect(x.request.Get(x.history).Elements()), x.echo(response)...)
		next := x.parse(t, x.request.With(x.history, wire.Array(append(history, `{"role":"user","content":"More."}`))))
		if len(x.echo(response)) > 0 {
			require.Len(t, next.Messages, 3)
			assert.Equal(t, projections.IdentityOf(x.reply.Message), projections.IdentityOf(next.Messages[1]), response)
		}
	}
	var called []string
	for _, call := range x.reply.Message.ToolCalls() {
		called = append(called, string(call.Arguments))
	}
	assert.Equal(t, arguments, called)
	assert.Equal(t, map[bool]string{true: "tool_calls", false: "stop"}[len(arguments) > 0], x.reply.FinishReason)
}

// served is a model of one API.
type served struct {
	name    string
	model   *testmodel.Model
	backend *backend.Client
}

func serve(t *testing.T, api string) served {
	t.Helper()
	model := testmodel.Start(t, testmodel.Config{API: api})
	c, err := backend.New(backend.Config{API: backend.API(api), BaseURL: model.URL})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return served{api, model, c}
}

// answers is a round in which the model gives that response, as a stream or not.
func (s served) answers(t *testing.T, response testmodel.Response, stream bool) modelCall {
	return func(call wire.Call) (wire.Reply, error) {
		s.model.SetRespond(func(*testmodel.Call) testmodel.Response { return response })
		body, _, err := turn.Translate(call.Client, turn.Limits{Window: 100_000, Target: turn.Target{Renderer: wire.LatestRenderer(s.name)}})
		require.NoError(t, err)
		require.Contains(t, string(body), `"recall_all"`)
		if call.Body = body; !stream {
			call.Body = []byte(engine.JSON(body).Without("stream", "stream_options"))
		}
		reply, err := s.backend.Complete(t.Context(), call)
		require.NoError(t, err)
		return reply, nil
	}
}

func calling(text string, names ...string) testmodel.Response {
	response := testmodel.Response{Text: text}
	for i, name := range names {
		arguments := fmt.Sprintf(`{"n":%d}`, i)
		if isEngines(name) {
			arguments = `{"q":"secret"}`
		}
		response.ToolCalls = append(response.ToolCalls, testmodel.ToolCall{Name: name, Arguments: arguments})
	}
	return response
}

var roundScripts = map[string]struct {
	rounds    []testmodel.Response
	text      string
	arguments []string
}{
	"silent call": {rounds: []testmodel.Response{calling("", "recall"), calling("It was blue.")}, text: "It was blue."},
	"three rounds": {
		rounds: []testmodel.Response{calling("Let me look.", "recall", "recall_all"), calling("", "recall"), calling("It was blue.")},
		text:   "Let me look.\n\nIt was blue.",
	},
	"both kinds at once": {rounds: []testmodel.Response{calling("Both.", "recall", "read", "recall", "read")}, text: "Both.", arguments: []string{`{"n":1}`, `{"n":3}`}},
	"both kinds later": {
		rounds: []testmodel.Response{calling("One.", "recall"), calling("Two.", "recall"), calling("Three.", "read", "recall", "read")},
		text:   "One.\n\nTwo.\n\nThree.", arguments: []string{`{"n":0}`, `{"n":2}`},
	},
	"no text after":  {rounds: []testmodel.Response{calling("One.", "recall"), calling("", "read")}, text: "One.", arguments: []string{`{"n":0}`}},
	"out of rounds":  {rounds: []testmodel.Response{calling("One.", "recall"), calling("Two.", "recall")}, text: "One.\n\nTwo."},
	"nothing at all": {rounds: []testmodel.Response{calling("", "recall"), calling("", "recall")}},
	"with reasoning": {
		rounds: []testmodel.Response{
			{Message: []byte(`{"reasoning_content":"Hm.","content":"One.","tool_calls":[{"id":"c","type":"function","function":{"name":"recall","arguments":"{}"}}]}`), FinishReason: "tool_calls"},
			{Message: []byte(`{"reasoning_content":"Ah.","content":"Two."}`)},
		},
		text: "One.\n\nTwo.",
	},
}

// playScripts plays each to a client from each API's model, and from one that changes with every round.
func playScripts(t *testing.T, c client) {
	t.Helper()
	models := []served{serve(t, "openai"), serve(t, "anthropic"), serve(t, "responses")}
	streams := map[string]func(round int) bool{
		"unstreamed": func(int) bool { return false }, "streamed": func(int) bool { return true }, "from whole replies": func(int) bool { return false },
		"first whole": func(round int) bool { return round > 0 }, "first streamed": func(round int) bool { return round == 0 },
	}
	if testing.Short() {
		streams = map[string]func(int) bool{"first streamed": streams["first streamed"]}
	}
	for first, model := range models {
		for name, script := range roundScripts {
			for mode, streamed := range streams {
				for step, from := range []string{model.name, model.name + " and others"} {
					t.Run(strings.Join([]string{from, name, mode}, "/"), func(t *testing.T) {
						var calls []modelCall
						for i, response := range script.rounds {
							calls = append(calls, models[(first+i*step)%len(models)].answers(t, response, streamed(i)))
						}
						x := c.play(t, mode != "unstreamed", calls...)
						x.check(t, script.text, script.arguments...)
						input := 0
						for _, round := range x.rounds {
							input += round.Usage.Input
						}
						assert.Positive(t, input)
						assert.Equal(t, input, x.reply.Usage.Input)
					})
				}
			}
		}
	}
}

func TestRoundsMakeOneReplyForEveryPairOfAPIs(t *testing.T) {
	t.Parallel()
	for _, c := range clients {
		t.Run(c.api.Name(), func(t *testing.T) {
			t.Parallel()
			playScripts(t, c)
		})
	}
}

func TestOneRoundWithNoHiddenCallIsUntouched(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"openai", "anthropic", "responses"} {
		model := serve(t, api)
		for _, c := range clients {
			for _, stream := range []bool{false, true} {
				x := c.play(t, stream, model.answers(t, calling("Reading.", "read", "read"), stream))
				x.check(t, "Reading.", `{"n":0}`, `{"n":1}`)
				want := x.rounds[0]
				original := slices.Concat(x.original, want.Held)
				require.Len(t, x.sent, len(original))
				for i, e := range original {
					if !strings.Contains(e.Data, `"recall"`) { // which a response repeats from its request
						assert.Equal(t, e, x.sent[i])
					}
				}
				if c.api == responses.API && want.Repeated != "" {
					want.Held, want.Repeated = x.reply.Held, engine.ObjectOf("tools", c.request.Get("tools"))
				}
				assert.Equal(t, want, x.reply)
			}
		}
	}
}

// streams is a round of exactly these events.
func streams(api wire.API, read func(wire.Events, *wire.Outlet) (wire.Reply, error), events ...string) modelCall {
	return func(call wire.Call) (wire.Reply, error) {
		rest := events
		return read(func() (wire.Event, error) {
			if len(rest) == 0 {
				return wire.Event{}, io.EOF
			}
			data := rest[0]
			rest = rest[1:]
			return wire.Event{Name: gjson.Get(data, "type").Str, Data: data, IsJSON: true}, nil
		}, wire.NewOutlet(call, api))
	}
}

const chunkUsage = `{"prompt_tokens":10,"completion_tokens":3,"cost":0.25,"prompt_tokens_details":{"cached_tokens":4},"completion_tokens_details":{"reasoning_tokens":1}}`

// chunks is a chat model's round. Its last delta has the finish reason, if there is one.
func chunks(id, finish string, deltas ...string) modelCall {
	var events []string
	for i, delta := range deltas {
		reason := engine.JSON("null")
		if i == len(deltas)-1 {
			reason = cmp.Or(wire.TextOrAbsent(finish), reason)
		}
		events = append(events, fmt.Sprintf(`{"id": %q, "choices": [{"index": 0, "delta": %s, "finish_reason": %s}]}`, id, delta, reason))
	}
	if finish != "" {
		events = append(events, `{"id":"`+id+`","choices":[],"usage":`+chunkUsage+`}`)
	}
	return streams(chat.API, chat.ReadStream, events...)
}

func TestHiddenCallsInAnyPiecesLeaveNoTrace(t *testing.T) {
	t.Parallel()
	for _, c := range clients {
		x := c.play(t, true,
			chunks("a", "tool_calls",
				`{"role":"assistant","content":"One","tool_calls":[{"index":0,"id":"x","function":{"name":"re"}}]}`,
				`{"tool_calls":[{"index":0,"function":{"name":"call"}}]}`,
				`{"content":".","tool_calls":[{"index":0,"function":{"arguments":"{\"q\":\"secret\"}"}},{"index":1,"id":"y","function":{"name":"recall_all"}}]}`),
			chunks("b", "tool_calls",
				`{"role":"assistant","content":""}`, `{"content":"Two."}`,
				`{"tool_calls":[{"index":0,"id":"p","function":{"name":"re"}},{"index":1,"id":"q","function":{"name":"re"}}]}`,
				`{"tool_calls":[{"index":0,"function":{"name":"call","arguments":"{\"q\":"}},{"index":1,"function":{"name":"ad","arguments":"{\"n\":"}}]}`,
				`{"tool_calls":[{"index":1,"function":{"arguments":"1}"}},{"index":0,"function":{"arguments":"\"secret\"}"}}]}`))
		x.check(t, "One.\n\nTwo.", `{"n":1}`)
		assert.Equal(t, []engine.JSON{"8", "2"}, []engine.JSON{wire.NumberIfKnown(x.reply.Usage.CacheRead), x.reply.Details.Reasoning})
		assert.Regexp(t, `"(cached_tokens|cache_read_input_tokens)":8`, x.reply.Envelope)
		assert.Regexp(t, `"(cached_tokens|cache_read_input_tokens)":8`, fmt.Sprint(x.sent))
	}
}

func TestACallWithNoArgumentsStillReachesItsClient(t *testing.T) {
	t.Parallel()
	x := chatClient.play(t, true, chunks("a", "tool_calls", `{"role":"assistant","tool_calls":[{"index":0,"id":"x","type":"function","function":{"name":"read"}}]}`, `{}`))
	x.check(t, "", "{}")
	assert.Equal(t, slices.Concat(x.original, x.rounds[0].Held), x.sent)
}

func TestACallThatFailsUnseenLeavesNoTrace(t *testing.T) {
	t.Parallel()
	cut := chunks("cut", "", `{"role":"assistant","tool_calls":[{"index":0,"id":"x","function":{"name":"recall","arguments":"{"}}]}`)
	hidden := chunks("a", "tool_calls", `{"role":"assistant","tool_calls":[{"index":0,"id":"x","function":{"name":"recall","arguments":"{}"}}]}`)
	last := chunks("b", "tool_calls", `{"role":"assistant","content":"Yes.","tool_calls":[{"index":0,"id":"y","function":{"name":"read","arguments":"{}"}}]}`)
	chatClient.play(t, true, cut, last).check(t, "Yes.", "{}")
	for _, c := range clients {
		c.play(t, true, hidden, cut, last).check(t, "Yes.", "{}")
	}
}

func TestChatRoundsKeepCitationsOnTheirWords(t *testing.T) {
	t.Parallel()
	const cited = `"annotations":[{"type":"url_citation","url_citation":{"url":"u","start_index":0,"end_index":3}}]`
	x := chatClient.play(t, true,
		chunks("a", "tool_calls", `{"role":"assistant","content":"Oné.",`+cited+`,"tool_calls":[{"index":0,"id":"x","function":{"name":"recall","arguments":"{}"}}]}`),
		chunks("b", "stop", `{"role":"assistant","content":"Two.",`+cited+`}`))
	x.check(t, "Oné.\n\nTwo.")
	assert.Equal(t, "[3,9]", gjson.Get(string(chat.API.Join(x.req, x.reply)), "choices.0.message.annotations.#.url_citation.end_index").Raw)
	assert.Equal(t, 1, strings.Count(fmt.Sprint(x.sent), "annotations"))
	assert.Equal(t, engine.JSON("0.5"), x.reply.Envelope.Get("usage").Get("cost"))
}

func TestAMessageThatStartsWithItsBlocks(t *testing.T) {
	t.Parallel()
	round := func(text string) modelCall {
		return streams(anthropic.API, anthropic.ReadStream,
			`{"type":"message_start","message":{"id":"`+text+`","role":"assistant","usage":{"input_tokens":5},"content":[`+
				`{"type":"text","text":"`+text+`"},{"type":"tool_use","id":"x","name":"recall","input":{"q":"secret"}}]}}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":2}}`, `{"type":"message_stop"}`)
	}
	messagesClient.play(t, true, round("One."), round("Two.")).check(t, "One.\n\nTwo.")
}

func TestAResponseWhoseItemsComeOnlyAtItsEnd(t *testing.T) {
	t.Parallel()
	round := func(id, text string) modelCall {
		tools := `"tools":[{"type":"function","name":"recall"}]`
		return streams(responses.API, responses.ReadStream,
			`{"type":"response.created","sequence_number":0,"response":{"id":"start_`+id+`",`+tools+`,"output":[]}}`,
			`{"type":"response.completed","sequence_number":1,"response":{"id":"end_`+id+`",`+tools+`,"status":"completed","output":[`+
				`{"type":"function_call","id":"fc_`+id+`","call_id":"x","name":"recall","arguments":"{\"q\":\"secret\"}"},`+
				`{"type":"message","id":"msg_`+id+`","role":"assistant","content":[{"type":"output_text","text":"`+text+`"}]}]}}`)
	}
	x := responsesClient.play(t, true, round("a", "One."), round("b", "Two."))
	x.check(t, "One.\n\nTwo.")
	assert.Equal(t, []string{"start_a", "msg_a", "msg_b"}, responses.API.(wire.Referable).ReplyIDs(x.req, x.reply))
}

func TestItemsOfEveryRoundCanBeReferredTo(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"openai", "responses"} {
		model := serve(t, api)
		x := responsesClient.play(t, true, model.answers(t, calling("One.", "recall"), true), model.answers(t, calling("Two."), true))
		input := []engine.JSON{`{"role":"user","content":"Hi."}`}
		for item := range x.fold(t, x.sent).Get("output").Elements() {
			input = append(input, engine.ObjectOf("type", `"item_reference"`, "id", item.Get("id")))
		}
		ids := responses.API.(wire.Referable).ReplyIDs(x.req, x.reply)
		next := x.parse(t, x.request.With("input", wire.Array(append(input, `{"role":"user","content":"More."}`))))
		next, problem := next.Referrer.Resolve(func(id string) (engine.Message, bool) { return x.reply.Message, slices.Contains(ids, id) }, wire.Setup{})
		require.Nil(t, problem)
		assert.Equal(t, projections.IdentityOf(x.reply.Message), projections.IdentityOf(next.Messages[1]))
	}
}

func TestACompactionOfSeveralRoundsIsOneItem(t *testing.T) {
	t.Parallel()
	c, model := responsesClient, serve(t, "openai")
	c.request = c.request.With("input", `[{"role":"user","content":"Hi."},{"type":"compaction_trigger"}]`)
	x := c.play(t, true, model.answers(t, calling("Let me look.", "recall"), true), model.answers(t, calling("Summary."), true))
	for _, response := range x.forms(t) {
		assert.JSONEq(t, `["turnpipe:Summary."]`, gjson.Get(string(response), "output.#.encrypted_content").Raw)
	}
}
