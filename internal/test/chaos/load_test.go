//go:build unix

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	// A private session has one writer, since another's message would end its tool loops.
	privateSessions, sharedSessions, writersPerShared = 6, 3, 2

	// attemptTimeout is how long a client waits for one node.
	attemptTimeout = 5 * time.Second
	// backOff is how long it waits once every node has failed it.
	backOff = 100 * time.Millisecond

	wantsTool = " use a tool"
	// padding brings a compaction every dozen turns or so.
	padding = " and so on and so on and so on and so on and so on and so on and so on and so on"
)

// label returns a message's first word.
func label(text string) string {
	first, _, _ := strings.Cut(text, " ")
	return first
}

// witness is a model whose every reply is different, and names the message before
// the one that it answers.
func witness() func(*testmodel.Call) testmodel.Response {
	var replies atomic.Int64
	return func(c *testmodel.Call) testmodel.Response {
		if c.Summary {
			return testmodel.Default(c)
		}
		saw := nothing
		if n := len(c.Messages); n > 1 {
			saw = label(c.Messages[n-2].Text)
		}
		response := testmodel.Response{Text: fmt.Sprintf("reply%d saw %s", replies.Add(1), saw)}
		if strings.HasSuffix(c.LastText(), wantsTool) {
			response.ToolCalls = []testmodel.ToolCall{{ID: "call_0", Name: "read"}}
		}
		return response
	}
}

// session is the clients' record of one session.
type session struct {
	key    string
	shared bool

	mu      sync.Mutex
	history []porcupine.Operation
}

// firstTurnAfter returns when the first turn was acknowledged whose last request
// began after a moment. One that was in flight proves nothing about a fault.
func (s *session) firstTurnAfter(moment time.Duration) (acknowledged time.Duration, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range slices.Backward(s.history) {
		if o.Return < int64(moment) {
			break
		}
		if op := o.Input.(operation); op.added != nil && !op.open && o.Call > int64(moment) {
			acknowledged, found = time.Duration(o.Return), true
		}
	}
	return acknowledged, found
}

// retry is a request that its first node did not serve.
type retry struct {
	began, ended time.Duration
	failures     []string
}

// load is the clients of a cluster. Its times count from its start.
type load struct {
	*cluster
	sessions []*session
	began    time.Time
	// ctx ends with the first broken promise, which is its cause.
	ctx      context.Context
	fail     context.CancelCauseFunc
	stopping atomic.Bool
	clients  sync.WaitGroup

	turns, streams, toolLoops, commits, races, reads, replays, requests atomic.Int64

	mu      sync.Mutex
	retries []retry
}

func startLoad(c *cluster, seed uint64) *load {
	l := &load{cluster: c, began: time.Now()}
	l.ctx, l.fail = context.WithCancelCause(c.t.Context())
	for i := range privateSessions + sharedSessions {
		s := &session{key: fmt.Sprint("s", i), shared: i >= privateSessions}
		l.sessions = append(l.sessions, s)
		// A session that does not exist yet cannot be read.
		(&client{load: l, session: s, id: -1 - i}).chat(false, tn.User(s.key))
	}
	id := 0
	for _, s := range l.sessions {
		writers := 1
		if s.shared {
			writers = writersPerShared
		}
		for range writers {
			id++
			l.clients.Go((&client{load: l, session: s, id: id, next: id, random: rand.New(rand.NewPCG(seed, uint64(id)))}).run)
		}
	}
	c.t.Cleanup(l.clients.Wait)
	return l
}

func (l *load) now() time.Duration { return time.Since(l.began) }

// stop lets each client finish its turn.
func (l *load) stop() {
	l.stopping.Store(true)
	l.clients.Wait()
}

// client writes to one session and reads any, one request at a time.
type client struct {
	*load
	session        *session
	id, next, sent int
	random         *rand.Rand
}

func (c *client) run() {
	for !c.stopping.Load() && c.ctx.Err() == nil {
		stream := c.random.IntN(2) == 0
		switch roll := c.random.IntN(100); {
		case roll < 8:
			c.read(c.sessions[c.random.IntN(len(c.sessions))])
			continue
		case roll < 11:
			c.race()
		case roll < 25:
			c.commit()
		case roll < 50 && !c.session.shared:
			c.chat(stream, tn.User(c.text()+wantsTool))
			for range c.random.IntN(2) {
				c.chat(stream, tn.Result("call_0", c.text()+wantsTool))
			}
			c.chat(stream, tn.Result("call_0", c.text()))
			c.toolLoops.Add(1)
		default:
			c.chat(stream, tn.User(c.text()))
		}
		c.turns.Add(1)
	}
}

// text returns a message with a new label.
func (c *client) text() string {
	c.sent++
	return fmt.Sprintf("c%d.%d%s", c.id, c.sent, padding)
}

// send goes round the nodes until one acknowledges the request, or the load fails.
func (c *client) send(r request) (reply tn.Response, retried bool) {
	c.requests.Add(1)
	record := retry{began: c.now()}
	for c.ctx.Err() == nil {
		n := c.nodes[c.next%clusterSize]
		c.next++
		if reply = n.attempt(attemptTimeout, r); reply.Status == http.StatusOK {
			break
		}
		record.failures = append(record.failures, fmt.Sprintf("%s at %s: %s", n.name, time.Now().Format("15:04:05.000"), describe(reply)))
		if !mayRetry(reply) || c.now()-record.began > patience {
			last := record.failures[max(0, len(record.failures)-2*clusterSize):]
			c.fail(fmt.Errorf("%s %v failed:\n%s", r.path, r.headers, strings.Join(last, "\n")))
		}
		if len(record.failures)%clusterSize == 0 {
			time.Sleep(backOff)
		}
	}
	if record.ended, retried = c.now(), record.failures != nil; retried {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.retries = append(c.retries, record)
	}
	return reply, retried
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

func (c *client) hostTurn() (request, operation) {
	question, answer := c.text(), c.text()
	c.commits.Add(1)
	return commitRequest(c.session.key, label(question), tn.User(question), tn.Assistant(answer)), operation{added: []string{label(question), label(answer)}}
}

func committed(reply tn.Response) bool { return reply.Get("status").Str == "committed" }

func (c *client) commit() {
	r, op := c.hostTurn()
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
	r, op := c.hostTurn()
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

// read may take each page from another node. A transcript only grows here, so the
// pages add up to what it was at the last.
func (c *client) read(s *session) {
	began, read := c.now(), transcriptOf()
	for cursor := ""; ; {
		page, _ := c.send(readRequest(s.key, url.QueryEscape(cursor)))
		for _, content := range page.Get("data.#.content").Array() {
			read = read.with(label(content.Str))
		}
		if cursor = page.Get("next").Str; cursor == "" {
			break
		}
	}
	c.record(s, began, operation{read: read})
	c.reads.Add(1)
}
