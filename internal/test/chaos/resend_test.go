//go:build unix

package chaos

import (
	"fmt"
	"net/url"
	"strings"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// resendUntil is a client that keeps its own history, sends all of it each time, and now and
// then edits its last message. It returns that history, which the transcript must equal.
func (c *client) resendUntil(length int64) transcript {
	s := c.session
	// The last release takes neither a history without a key, nor an edit of one.
	keyless := s.lane.keyless && c.upgraded.Load()
	var history []tn.Object
	for len(history) == 0 || s.turns.Load() < length && !c.isOver() {
		edits := len(history) > 2 && c.random.IntN(10) == 0 && c.upgraded.Load()
		if edits {
			history = history[:len(history)-2]
			c.edits.Add(1)
		}
		began, before, text := c.now(), transcriptOfMessages(history).last, c.text()
		history = append(history, tn.User(text))
		r := chatRequest(s.key, label(text), c.random.IntN(2) == 0, history...)
		if keyless {
			r.path, r.headers = "/auto/v1/chat/completions", []string{"Idempotency-Key", label(text)}
		}
		reply, _ := c.send(r)
		found, _ := url.PathUnescape(reply.Header.Get("X-Session-Key")) // "" is no session's key
		if keyless && len(history) == 1 {
			s.key = found
		} else if keyless && found != s.key {
			c.fail(fmt.Errorf("%s went to the session %q, and the turns before it to %q", label(text), found, s.key))
		}
		// After an edit, the message before may be one that a summary has replaced.
		if _, saw, _ := strings.Cut(reply.Text(), " saw "); saw != before && !edits {
			c.fail(fmt.Errorf("in %s, the model saw %q before %s, where the client sent %s", s.key, saw, label(text), before))
		}
		history = append(history, tn.Assistant(reply.Text()))
		c.resent.Add(1)
		c.countTurn(s, began)
		if c.random.IntN(10) == 0 {
			c.requireTranscript(s.key, transcriptOfMessages(history))
		}
	}
	told := transcriptOfMessages(history)
	c.requireTranscript(s.key, told)
	return told
}

func transcriptOfMessages(messages []tn.Object) transcript {
	t := transcriptOf()
	for _, message := range messages {
		t = t.with(label(message["content"].(string)))
	}
	return t
}

func (c *client) requireTranscript(key string, want transcript) {
	if got := c.transcript(key); got != want {
		c.fail(fmt.Errorf("%s has %d messages up to %s, which are not its client's %d up to %s", key, got.length, got.last, want.length, want.last))
	}
}
