package bareengine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
)

const partBytes = 512 << 10

// method answers one kind of call.
type method func(context.Context, *call) (any, error)

type call struct {
	V                           int
	ID, Method, SessionID, Host string
	Deadline                    int64
	Params                      json.RawMessage
	Context                     struct {
		Length int
		Tail   []entry
	}

	conn *nats.Conn
}

// entry has only what a window needs.
type entry struct {
	Tokens  int
	Pinned  bool
	Message struct{ Role string }
}

// entries keeps no cache: it fetches all that comes before the call's tail.
func (c *call) entries(ctx context.Context) ([]entry, error) {
	var entries []entry
	beforeTail := c.Context.Length - len(c.Context.Tail)
	for len(entries) < beforeTail {
		var page struct{ Entries []entry }
		if err := c.request(ctx, "context", object{"from": len(entries)}, &page); err != nil {
			return nil, err
		}
		entries = append(entries, page.Entries...)
	}
	return append(entries[:beforeTail], c.Context.Tail...), nil
}

// request asks the call's host for something.
func (c *call) request(ctx context.Context, op string, body, result any) error {
	inbox, err := c.conn.SubscribeSync(c.conn.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = inbox.Unsubscribe() }()
	if err := c.send(op, inbox.Subject, encode(body)); err != nil {
		return err
	}
	for text := []byte{}; ; {
		part, err := inbox.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		if text = append(text, part.Data...); part.Header.Get("Pipeline-More") == "" {
			return unwrap(text, result)
		}
	}
}

// send publishes to the call's host, in parts if it has to.
func (c *call) send(op, reply string, text []byte) error {
	subject := c.Host + "." + op
	if len(text) <= partBytes {
		return c.conn.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: text})
	}
	id, parts := rand.Text(), slices.Collect(slices.Chunk(text, partBytes))
	for i, data := range parts {
		header := nats.Header{"Pipeline-Parts": {id}}
		if i < len(parts)-1 {
			header.Set("Pipeline-More", "1")
		}
		if err := errors.Join(c.conn.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Header: header, Data: data}), c.conn.Flush()); err != nil {
			return err
		}
	}
	return nil
}

// raw is a whole answer, to be sent as it is.
type raw string

// answerError is an answer's error. Passing it on keeps its code.
type answerError struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

func (f *answerError) Error() string { return f.Message }

func wrap(result any, err error) []byte {
	if err != nil {
		f := &answerError{Message: err.Error()}
		errors.As(err, &f)
		return encode(object{"error": f})
	}
	if text, ok := result.(raw); ok {
		return []byte(text)
	}
	return encode(object{"result": result})
}

func unwrap(text []byte, result any) error {
	var answer struct {
		Result json.RawMessage
		Error  *answerError
	}
	if err := json.Unmarshal(text, &answer); err != nil {
		return err
	}
	if answer.Error != nil {
		return answer.Error
	}
	return json.Unmarshal(answer.Result, result)
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // it holds only plain values and checked JSON
	return text
}
