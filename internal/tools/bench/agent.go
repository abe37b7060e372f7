package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	randv2 "math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

const (
	agentHeader = "X-Claude-Code-Session-Id"
	cacheMarker = `,"cache_control":{"type":"ephemeral"}`
	// tally is in each of an agent's messages once, and nowhere else. The model counts
	// messages by it, which is a hundred times quicker than looking for their roles.
	tally = "~"
	// smallResult makes 1,000 messages about 400 KB.
	smallResult = 380
	// contextBytes is where an agent that compacts by itself does so.
	contextBytes = 400_000
)

// agent is a client like Claude Code. It streams Messages through /auto, and resends its
// whole history and its tools with a cache marker that moves to the last message.
type agent struct {
	url, session string
	writer       *writer
	// resultBytes is the mean size of a tool's result.
	resultBytes int
	// compacts has the agent replace a history of contextBytes with a summary.
	compacts bool

	// history is the messages before the next, as JSON with a comma after each.
	history []byte
	length  int
	// call is the id of the tool call that the next message answers, if there is one.
	call string
	// content counts the bytes of text and of tools' arguments in all that was said.
	content int
	request []byte
}

// newAgent has that many messages behind it, which its first step brings along.
func newAgent(url string, messages, resultBytes int) *agent {
	a := &agent{url: url, session: rand.Text(), writer: newWriter(randv2.Uint64()), resultBytes: resultBytes}
	for a.length < messages {
		_, kept := a.compose()
		a.keep(kept)
		a.keepReply(agentReply(replies.Add(1)))
	}
	return a
}

// compose makes the next message as it is sent first, with the marker, and as it is resent.
func (a *agent) compose() (marked, kept string) {
	if a.call == "" {
		return a.userText(a.writer.prose(a.writer.around(messageBytes)))
	}
	result := tally + a.writer.code(a.writer.around(a.resultBytes))
	a.content += len(result)
	opening := fmt.Sprintf(`{"role":"user","content":[{"tool_use_id":"%s","type":"tool_result","content":%s`, a.call, engine.JSONString(result))
	return opening + cacheMarker + "}]}", opening + "}]}"
}

func (a *agent) userText(text string) (marked, kept string) {
	text = tally + text
	a.content += len(text)
	return `{"role":"user","content":[{"type":"text","text":"` + text + `"` + cacheMarker + "}]}", `{"role":"user","content":"` + text + `"}`
}

func (a *agent) keep(message string) {
	a.history = append(append(a.history, message...), ',')
	a.length++
}

func (a *agent) keepReply(r reply) {
	blocks := `{"type":"text","text":"` + r.text + `"}`
	if r.call != "" {
		blocks += `,{"type":"tool_use","id":"` + r.call + `","name":"tool_0","input":` + r.input + "}"
	}
	a.keep(`{"role":"assistant","content":[` + blocks + "]}")
	a.call = r.call
	a.content += len(r.text) + len(r.input)
}

// turn times one step: a request, and the whole of its reply.
func (a *agent) turn(ctx context.Context) (time.Duration, error) {
	marked, kept := a.compose()
	if a.compacts && a.call == "" && len(a.history) > contextBytes {
		a.history, a.length = a.history[:0], 0
		marked, kept = a.userText("The conversation so far, in short: " + a.writer.prose(4000))
	}
	a.request = append(a.request[:0], `{"model":"instant","messages":[`...)
	a.request = append(append(a.request, a.history...), marked...)
	a.request = fmt.Appendf(a.request, `],%s,"metadata":{"user_id":"{\"session_id\":\"%s\"}"},"max_tokens":32000,"stream":true}`, systemAndTools(), a.session)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url+"/auto/v1/messages?beta=true", bytes.NewReader(a.request))
	if err != nil {
		return 0, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Anthropic-Version": {"2023-06-01"}, "X-Api-Key": {token}, agentHeader: {a.session}}
	header, stream, took, err := exchange(req, nil)
	if err != nil {
		return 0, err
	}
	a.keep(kept)
	number, err := a.check(header, stream)
	a.keepReply(agentReply(number))
	return took, err
}

var replyID = regexp.MustCompile(`"msg_(\d+)_to_(\d+)"`)

// check keeps a step that did less than it should from being counted. It returns the reply's number.
func (a *agent) check(header http.Header, stream []byte) (uint64, error) {
	id := replyID.FindSubmatch(stream)
	switch {
	case id == nil || !bytes.HasSuffix(stream, []byte(messageStop)):
		return 0, fmt.Errorf("a stream did not end: %s", stream)
	case string(id[2]) != strconv.Itoa(a.length):
		return 0, fmt.Errorf("the model was sent %s messages of %d", id[2], a.length)
	case header.Get("X-Side-Call") != "" || header.Get("X-Session-Branched") != "" && a.length > 1:
		return 0, fmt.Errorf("message %d did not continue its session", a.length)
	}
	return strconv.ParseUint(string(id[1]), 10, 64)
}

// systemAndTools is those two members of a request: 7 KB of system prompt, and 30 KB of tools.
var systemAndTools = sync.OnceValue(func() string {
	w, tools := newWriter(1), make([]string, 15)
	for i := range tools {
		fields := make([]string, 4)
		for j := range fields {
			fields[j] = fmt.Sprintf(`"%s%d":{"type":"string","description":"%s"}`, w.word(), j, w.prose(100))
		}
		tools[i] = fmt.Sprintf(`{"name":"tool_%d","description":%s,"input_schema":{"type":"object","properties":{%s}}}`,
			i, engine.JSONString(w.prose(1000)+"\n\n"+w.code(300)), strings.Join(fields, ","))
	}
	return fmt.Sprintf(`"system":[{"type":"text","text":"%s"},{"type":"text","text":"%s"%s}],"tools":[%s]`,
		w.prose(100), w.prose(7000), cacheMarker, strings.Join(tools, ","))
})
