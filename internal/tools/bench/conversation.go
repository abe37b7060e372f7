package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const sessionHeader = "X-Session-Key"

// style is how a client talks.
type style struct {
	stream bool
	// whole sends all of the history with each turn, as the floor needs.
	whole bool
	// reshaped allows the model to be sent something other than the whole history.
	reshaped bool
	// prose has its messages written anew. Others come from a small stock, which compresses well.
	prose bool
	// engine, if set, must be the one that served the turn.
	engine string
}

// conversation is one session's client. Its turns go to the urls in rotation.
type conversation struct {
	style
	urls []string
	key  string
	// history is the messages that the next request carries, as JSON with a comma after each.
	history []byte
	length  int
	// opened, if set, is called at the first byte of a reply.
	opened func()
}

// newConversation has that many messages behind it, which its first turn brings along.
func newConversation(s style, messages int, urls ...string) *conversation {
	c := &conversation{style: s, urls: urls, key: rand.Text()}
	for range messages {
		c.add()
	}
	return c
}

func (c *conversation) add() {
	role := [2]string{"user", "assistant"}[c.length%2]
	content := text(c.length)
	if c.prose {
		content = newWriter(replies.Add(1)).prose(messageBytes)
	}
	c.history = fmt.Appendf(c.history, `{"role":"%s","content":"%s"},`, role, content)
	c.length++
}

// turn says the next message under an idempotency key, and times the whole reply.
func (c *conversation) turn(ctx context.Context) (time.Duration, error) {
	c.add()
	body := []byte(`{"model":"instant",`)
	if c.stream {
		body = append(body, `"stream":true,`...)
	}
	body = append(append(append(body, `"messages":[`...), c.history[:len(c.history)-1]...), "]}"...)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.urls[c.length/2%len(c.urls)]+"/v1/chat/completions", bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, sessionHeader: {c.key}, "Idempotency-Key": {strconv.Itoa(c.length)}}
	req.Header.Set("Authorization", "Bearer "+token)

	header, reply, took, err := exchange(req, c.opened)
	if err == nil {
		err = c.check(header, reply)
	}
	if c.add(); !c.whole {
		c.history = c.history[:0]
	}
	return took, err
}

// check keeps a turn that did less than it should from being counted.
func (c *conversation) check(header http.Header, reply []byte) error {
	opening, servedBy := text(c.length)[:messageBytes/streamChunks], header.Get("X-Context-Engine")
	switch {
	case c.engine != "" && servedBy != c.engine:
		return fmt.Errorf("%s stood in for %s", servedBy, c.engine)
	case c.stream && !bytes.HasSuffix(reply, []byte("data: [DONE]\n\n")):
		return fmt.Errorf("a stream did not end: %s", reply)
	case !c.reshaped && !bytes.Contains(reply, []byte(opening)):
		return fmt.Errorf("the model was not sent all %d messages: %s", c.length, reply)
	}
	return nil
}
