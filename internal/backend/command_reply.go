package backend

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

var errOutputCap = errors.New("the output has reached its cap")

// textReply makes a completion, and its chunks, of the bytes that are written to it.
type textReply struct {
	// envelope is a chunk with no choices.
	envelope string
	out      *outlet
	// room is how many more bytes are taken.
	room int
	text strings.Builder
	// partial is the start of a character whose end has yet to come.
	partial []byte
}

func newTextReply(model string, maxBytes int, out *outlet) *textReply {
	envelope := fmt.Sprintf(`{"id":"chatcmpl-%s","object":"chat.completion.chunk","created":%d,"model":%s,"choices":[]}`,
		rand.Text(), time.Now().Unix(), quote(model))
	return &textReply{envelope: envelope, out: out, room: maxBytes}
}

func (r *textReply) Write(data []byte) (int, error) {
	taken := min(len(data), r.room)
	r.room -= taken
	r.partial = append(r.partial, data[:taken]...)
	whole := wholeCharacters(r.partial)
	err := r.say(string(r.partial[:whole]))
	if r.partial = r.partial[whole:]; err == nil && taken < len(data) {
		r.partial, err = nil, errOutputCap
	}
	return taken, err
}

// wholeCharacters returns the length of data without a last character that is cut short.
func wholeCharacters(data []byte) int {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}

func (r *textReply) say(text string) error {
	if text == "" {
		return nil
	}
	text = strings.ToValidUTF8(text, "\uFFFD")
	role := ""
	if r.text.Len() == 0 {
		role = `"role":"assistant",`
	}
	r.text.WriteString(text)
	return r.out.send(setRaw(r.envelope, "choices", `[{"index":0,"delta":{`+role+`"content":`+quote(text)+`},"finish_reason":null}]`))
}

func (r *textReply) isBlank() bool { return strings.TrimSpace(r.text.String()) == "" }

func (r *textReply) finish(reason string) (*Reply, error) {
	err := r.say(string(r.partial))
	if err == nil {
		err = r.out.send(finishChunk(r.envelope, 0, reason))
	}
	if err != nil {
		return nil, err
	}
	choices := fmt.Sprintf(`[{"index":0,"message":{"role":"assistant","content":%s},"finish_reason":%s}]`, quote(r.text.String()), quote(reason))
	completion := setRaw(setRaw(r.envelope, "object", `"chat.completion"`), "choices", choices)
	return &Reply{Completion: []byte(completion), Held: r.out.held, FinishReason: reason}, nil
}
