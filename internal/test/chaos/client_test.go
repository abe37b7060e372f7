//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// client writes to one session at a time and reads any, one request at a time.
type client struct {
	*load
	session        *session
	id, next, sent int
	random         *rand.Rand
}

// converse has one turn, in which it sends only what is new, or else reads a session.
func (c *client) converse(shared bool) {
	began, stream := c.now(), c.random.IntN(2) == 0
	switch roll := c.random.IntN(100); {
	case roll < 8:
		c.readAny()
		return
	case roll < 11:
		c.race()
	case roll < 25:
		c.commit(c.text())
	case roll < 50 && !shared:
		c.chat(stream, tn.User(c.text()+wantsTool))
		for range c.random.IntN(2) {
			c.chat(stream, tn.Result("call_0", c.text()+wantsTool))
		}
		c.chat(stream, tn.Result("call_0", c.text()))
		c.toolLoops.Add(1)
	default:
		c.chat(stream, tn.User(c.text()))
	}
	c.countTurn(c.session, began)
}

// text returns a message with a new label.
func (c *client) text() string {
	c.sent++
	return fmt.Sprintf("c%d.%d %s%s", c.id, c.sent, c.session.fate, padding)
}

// send goes round the nodes until one acknowledges the request, or the load fails. Statuses
// other than 200 can be given that also count as an answer.
func (c *client) send(r request, answers ...int) (reply tn.Response, retried bool) {
	c.requests.Add(1)
	began, inRestart := c.now(), c.restarting.Load()
	var failures []string
	for c.ctx.Err() == nil {
		n, outdated := c.pick()
		if reply = n.attempt(attemptTimeout, r); reply.Status == http.StatusOK || slices.Contains(answers, reply.Status) {
			break
		}
		failures = append(failures, fmt.Sprintf("%s at %s: %s", n.URL, time.Now().Format("15:04:05.000"), describe(reply)))
		// A request that an outdated node still had when the traffic moved may meet the new format.
		overtaken := outdated && c.upgraded.Load() && strings.Contains(reply.Body, "session_damaged")
		// Only one disk is ever full, which must not stop the other nodes.
		spread := strings.Contains(reply.Body, "too few nodes have room")
		if !mayRetry(reply) && !overtaken || spread || c.now()-began > patience {
			last := failures[max(0, len(failures)-2*clusterSize):]
			c.fail(fmt.Errorf("%s %s %v failed:\n%s", r.method, r.path, r.headers, strings.Join(last, "\n")))
		}
		if len(failures)%clusterSize == 0 {
			time.Sleep(backOff)
		}
	}
	if failures != nil {
		c.retries.add(c.now()-began, failures, inRestart)
	}
	return reply, failures != nil
}

// pick returns the next node, as a load balancer would that is moved from the outdated nodes
// to the upgraded ones in one step.
func (c *client) pick() (n *node, outdated bool) {
	for {
		n = c.nodes[c.next%clusterSize]
		c.next++
		if outdated = n.outdated.Load(); outdated != c.upgraded.Load() {
			return n, outdated
		}
	}
}

func (c *client) record(s *session, began time.Duration, op operation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = append(s.history, porcupine.Operation{ClientId: c.id, Input: op, Call: int64(began), Return: int64(c.now())})
}

// repeats says whether to act as if an acknowledgement had been lost.
func (c *client) repeats() bool { return c.random != nil && c.random.IntN(20) == 0 }

func (c *client) chat(stream bool, message tn.Object) {
	text, began := message["content"].(string), c.now()
	r := chatRequest(c.session.key, label(text), stream, message)
	reply, _ := c.send(r)
	answer, saw, _ := strings.Cut(reply.Text(), " saw ")
	c.record(c.session, began, operation{added: []string{label(text), answer}, saw: cmp.Or(saw, "?"), open: strings.HasSuffix(text, wantsTool)})
	if stream {
		c.streams.Add(1)
	}
	if c.repeats() {
		if again, _ := c.send(r); again.Text() != reply.Text() || again.Header.Get("Idempotent-Replayed") != "true" {
			c.fail(fmt.Errorf("%s was answered with %q, and then afresh with %q", label(text), reply.Text(), again.Text()))
		}
		c.replays.Add(1)
	}
}

func (c *client) hostTurn(question string) (request, operation) {
	answer := c.text()
	c.commits.Add(1)
	return commitRequest(c.session.key, label(question), tn.User(question), tn.Assistant(answer)), operation{added: []string{label(question), label(answer)}}
}

func committed(reply tn.Response) bool { return reply.Get("status").Str == "committed" }

func (c *client) commit(question string) {
	r, op := c.hostTurn(question)
	began := c.now()
	if reply, retried := c.send(r); !committed(reply) && !retried {
		c.fail(fmt.Errorf("the first commit of %v gave %s", op.added, describe(reply)))
	}
	c.record(c.session, began, op)
	if c.repeats() {
		if again, _ := c.send(r); committed(again) {
			c.fail(fmt.Errorf("%v was committed twice", op.added))
		}
		c.replays.Add(1)
	}
}

// race sends one commit to two nodes at once. Exactly one must win, though a winner
// that had to retry may hear that it is a duplicate.
func (c *client) race() {
	r, op := c.hostTurn(c.text())
	began, rival := c.now(), &client{load: c.load, next: c.next + 1}
	var theirs tn.Response
	var theyRetried bool
	var both sync.WaitGroup
	both.Go(func() { theirs, theyRetried = rival.send(r) })
	ours, retried := c.send(r)
	both.Wait()
	if committed(ours) == committed(theirs) && (committed(ours) || !retried && !theyRetried) {
		c.fail(fmt.Errorf("a race to commit %v gave %s and %s", op.added, describe(ours), describe(theirs)))
	}
	c.record(c.session, began, op)
	c.races.Add(1)
}

// readAny reads another lane's session, or makes sure that a deleted one is still gone.
func (c *client) readAny() {
	if key, found := c.ledger.someDeleted(c.random); found && c.random.IntN(4) == 0 {
		c.requireGone(key)
		return
	}
	s := c.lanes[c.random.IntN(len(c.lanes))].readable.Load()
	if s == nil {
		return
	}
	s.reading.RLock()
	defer s.reading.RUnlock()
	if !s.closed {
		c.read(s)
	}
}

func (c *client) read(s *session) transcript {
	began, read := c.now(), c.transcript(s.key)
	c.record(s, began, operation{read: read})
	return read
}

// transcript may take each page from another node. It only grows meanwhile, so the
// pages add up to what it was at the last.
func (c *client) transcript(key string) transcript {
	c.reads.Add(1)
	read := transcriptOf()
	for cursor := ""; ; {
		page, _ := c.send(readRequest(key, cursor))
		for _, content := range page.Get("data.#.content").Array() {
			read = read.with(label(content.Str))
		}
		if cursor = page.Get("next").Str; cursor == "" {
			return read
		}
	}
}
