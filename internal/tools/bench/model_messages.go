package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/turnpipe/turnpipe/engine"
)

const messageStop = "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"

// replies seeds what is written anew, so that no two are alike.
var replies atomic.Uint64

// reply is what the model says to an agent. One with no call ends a turn.
type reply struct{ text, call, input string }

// agentReply is the reply of that number, which both the model and the agent work out. One in eight ends a turn.
func agentReply(number uint64) reply {
	w := newWriter(number)
	if w.random.IntN(8) == 0 {
		return reply{text: tally + w.prose(messageBytes)}
	}
	return reply{tally + w.prose(60), fmt.Sprintf("toolu_%016x", w.random.Uint64()), `{"command":` + string(engine.JSONString(w.code(60))) + "}"}
}

// streamMessages answers in the Messages API. Its id has the reply's number, and how many messages were sent.
func streamMessages(w http.ResponseWriter, request []byte) {
	const deltaBytes = 20
	number := replies.Add(1)
	r := agentReply(number)
	event := func(kind, fields string, args ...any) {
		fmt.Fprintf(w, "event: "+kind+"\ndata: {\"type\":\""+kind+"\","+fields+"}\n\n", args...)
	}
	block := func(index int, start, delta, content string) {
		event("content_block_start", `"index":%d,"content_block":%s`, index, start)
		for piece := range slices.Chunk([]byte(content), deltaBytes) {
			event("content_block_delta", `"index":%d,"delta":{%s:%s}`, index, delta, engine.JSONString(string(piece)))
			w.(http.Flusher).Flush()
		}
		event("content_block_stop", `"index":%d`, index)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	event("message_start", `"message":{"id":"msg_%d_to_%d","type":"message","role":"assistant","model":"instant","content":[],"usage":{"input_tokens":%d,"output_tokens":1}}`,
		number, bytes.Count(request, []byte(tally)), len(request)/4)
	block(0, `{"type":"text","text":""}`, `"type":"text_delta","text"`, r.text)
	reason := "end_turn"
	if r.call != "" {
		reason = "tool_use"
		block(1, `{"type":"tool_use","id":"`+r.call+`","name":"tool_0","input":{}}`, `"type":"input_json_delta","partial_json"`, r.input)
	}
	event("message_delta", `"delta":{"stop_reason":"%s"},"usage":{"output_tokens":50}`, reason)
	fmt.Fprint(w, messageStop)
}
