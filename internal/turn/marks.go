package turn

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// These bound the look-ups for one request.
const (
	maxUnanswered   = 8
	maxTrailReplies = 64
	maxSummaryLines = 2048
	markBytes       = 16
	keyBytes        = 8
)

// Found says how a request that names no session came to one.
type Found struct {
	// Scope is the key under which the sessions were looked for, or empty for the whole tenant.
	Scope string
	// Tips were the session's at the time. They are nil for a new session.
	Tips []string
	// Began is set for a keyed request that is to begin a session. One without that mark is another's.
	Began string
}

// marker makes the marks of one tenant and scope. No other has the same, so no search crosses them.
type marker struct {
	*history
	tenant, scope string
}

func (r Request) marker(scope string) marker { return marker{r.history, r.Name.Tenant, scope} }

func (m marker) mark(parts ...string) string {
	return events.HashStrings(append(parts, m.tenant, m.scope)...)[:markBytes]
}

// asked stands for a request of the first n messages that has no reply yet.
func (m marker) asked(n int) string { return m.mark("asked", m.chain(n)) }

// retried stands for the request itself, for when it is sent again.
func (m marker) retried(r Request) string { return m.mark("retried", m.sent, r.Key) }

// began stands for a keyed request that has begun a session.
func (m marker) began(r Request) string { return m.mark("began", r.Key, m.digest) }

// opened stands for the first messages of a child that shares its parent's key with no id of its own.
func (m marker) opened() string { return m.mark("opened", m.chain(m.opening())) }

// FirstMarks returns those of the session that the request creates.
func (r Request) FirstMarks() (marks []string) {
	if r.Found == nil {
		return nil
	}
	if r.Found.Began != "" {
		marks = append(marks, r.Found.Began)
	}
	if r.Found.Scope != "" {
		marks = append(marks, r.Read().marker(r.Found.Scope).opened())
	}
	return marks
}

// isOvertaken reports whether another conversation has taken the key that the request was to begin a session under.
func (r Request) isOvertaken(s *projections.Session) bool {
	return r.Found != nil && r.Found.Began != "" && s.Exists() && !slices.Contains(s.Marks, r.Found.Began)
}

// reached stands for the first n messages with the reply after them.
func (m marker) reached(n int, reply projections.Identity) string {
	return m.mark("reached", m.chain(n), string(reply.Print[:]))
}

// trail stands for a reply with the message before it, and for the reply alone.
func (m marker) trail(n int, reply engine.Message, id projections.Identity) []string {
	alone := m.mark("reply", string(id.Key[:]))
	if n == 0 {
		return []string{alone}
	}
	marks := []string{m.mark("exchange", string(m.ids[n-1].Print[:]), string(id.Key[:]))}
	// Many sessions have a short reply. One end of its question outlasts a reminder at the other.
	if asked := strings.TrimSpace(m.messages[n-1].Text()); len(reply.Text()) < distinctBytes && len(reply.ToolCalls()) == 0 {
		first, _, _ := strings.Cut(asked, "\n")
		last := asked[strings.LastIndexByte(asked, '\n')+1:]
		for _, line := range slices.Compact([]string{first, last}) {
			marks = append(marks, m.mark("edge", line, string(id.Key[:])))
		}
	}
	return append(marks, alone)
}

func (r Request) admissionMarks() events.Marks {
	if r.Found == nil {
		return events.Marks{}
	}
	m := r.marker(r.Found.Scope)
	return events.Marks{Tips: []string{m.asked(len(m.messages)), m.retried(r)}}
}

// replyMarks takes a reply with any prefill before it, and as the model gave it.
func (r Request) replyMarks(s *projections.Session, reply, continuation engine.Message) events.Marks {
	if r.Found == nil {
		return events.Marks{}
	}
	m, n, id := r.marker(r.Found.Scope), len(r.history.messages), projections.IdentityOf(reply)
	marks := events.Marks{Tips: []string{m.reached(n, id), m.retried(r)}, Trail: m.trail(n, reply, id)}
	if r.history.prefill != nil { // some clients keep only what they were sent
		marks.Tips = append(marks.Tips, m.reached(n, projections.IdentityOf(continuation)))
	}
	if len(reply.ToolCalls()) > 0 || r.history.past == 0 {
		return marks
	}
	// The turn may have been a request for a summary, which is all that the client keeps.
	for _, line := range gist(reply) {
		if len(line) >= minQuoteBytes {
			marks.Tips = append(marks.Tips, m.mark("line", line))
		}
	}
	if odd := r.oddTurnMark(s, slices.Concat(s.Path, s.Open.Nodes)); odd != "" {
		marks.Tips = append(marks.Tips, m.mark("setup", odd))
	}
	return marks
}

// Clues are the marks by which a request's session may be found, surest first.
type Clues struct {
	// Tips each prove a session that has it as a tip. Several that do are the same so far, so any will do.
	Tips []string
	// Unanswered proves a session whose latest step failed. While that step runs, the
	// request is another conversation that opens alike.
	Unanswered string
	// Began proves the session that a keyed request has begun. It is empty for any other.
	Began string
	// Trail and Summary give sessions for [Request.Likeness] to judge. Those of Summary are tips.
	Trail, Summary func() []string
}

// Clues returns the request's, under a key or in the whole tenant.
func (r Request) Clues(scope string) Clues {
	r = r.Read()
	m, h, n := r.marker(scope), r.history, len(r.history.messages)
	c := Clues{Unanswered: m.asked(n), Trail: m.trails, Summary: func() []string { return m.summaryClues(r) }}
	if r.Key != "" {
		c.Began = m.began(r)
	}
	if r.Retry || r.Key != "" && h.past > 0 {
		c.Tips = append(c.Tips, m.retried(r))
	}
	if h.prefill != nil {
		c.Tips = append(c.Tips, m.reached(n, projections.IdentityOf(*h.prefill)))
	}
	if h.past > 0 {
		c.Tips = append(c.Tips, m.reached(h.past-1, h.ids[h.past-1].Identity))
	}
	// A client goes on from a request that was stopped, with or without a part of its reply.
	for end := n - 1; end > 0 && end >= n-maxUnanswered && end >= h.past-1; end-- {
		if !isReply(h.messages[end-1]) {
			c.Tips = append(c.Tips, m.asked(end))
		}
	}
	return c
}

func (m marker) trails() (marks []string) {
	for i, replies := m.past-1, 0; i >= 0 && replies < maxTrailReplies; i-- {
		if isReply(m.messages[i]) {
			marks = append(marks, m.trail(i, m.messages[i], m.ids[i].Identity)...)
			replies++
		}
	}
	return marks
}

// summaryClues is empty for a lone message, which may be a new conversation that quotes an old one.
func (m marker) summaryClues(r Request) (marks []string) {
	for _, message := range m.messages[:min(m.past, maxSummaryMessages)] {
		for line := range strings.Lines(message.Text()) {
			if line = strings.TrimSpace(line); len(line) >= minQuoteBytes && len(marks) < maxSummaryLines {
				marks = append(marks, m.mark("line", line))
			}
		}
	}
	if m.past > 0 {
		marks = append(marks, m.mark("setup", r.setupMark()))
	}
	return marks
}

// Likeness says how well a session fits a request's history.
type Likeness struct {
	// Rank is 0 unless the history is surely the session's.
	Rank int
	// Continues says that the request goes on from the session's end.
	Continues bool
}

// Likeness judges a session that [Clues] have led to.
func (r Request) Likeness(s *projections.Session) Likeness {
	r = r.Read()
	h, a, seen := r.history, r.align(s), seenBranch(s)
	foreign := 0
	if a != nil && h.sideReply(s, len(a.partners)) < 0 {
		for _, m := range h.messages[len(a.partners):] {
			if isReply(m) {
				foreign++
			}
		}
	}
	last := lastRequest(s)
	summarised := last != nil && !r.hasForeignSystem(s, last.Plan) && (r.quotesSideCall(s) > 0 || r.summaryTurn(s, seen) != nil)
	switch {
	case a.isConvincing(foreign), summarised && a.isCredible():
		if len(seen) > 0 && a.anchor() == seen[len(seen)-1] {
			return Likeness{Rank: 2*max(a.score, 1) + 1, Continues: true}
		}
		return Likeness{Rank: 2 * max(a.score, 1)}
	case summarised:
		return Likeness{Rank: 1}
	}
	return Likeness{}
}

// NewKey returns a key for a session that no client has named. Its tombstone can confirm
// a guess at the key, so unique must not be made from a message.
func NewKey(prefix, unique string) string {
	sum := sha256.Sum256([]byte(unique))
	return fmt.Sprintf("%s/%x", prefix, sum[:keyBytes])
}

// MayBeRetried reports whether a request that is on its way may be older than a deletion at that time.
func (env Env) MayBeRetried(deleted time.Time) bool { return env.since(deleted) < retryWindow }
