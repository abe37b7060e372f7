package projections

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
)

// Session is the state of one session. The zero value is a session with no
// log. Callers read its fields, change it only through [Session.Apply], and do
// their own locking.
//
// If it has been [Session.Trimmed], Path has gaps, Commits, Prompts, TurnIDs, Used and Asides have only
// the latest of theirs, and old entries and literals are not found.
type Session struct {
	Head

	// Path is the transcript: the accepted entries of the current branch.
	Path []*Node
	// Open holds the open turn's entries, if there is one.
	Open OpenTurn
	// Context is what engines assemble from. Its elements never change, so the
	// slice can be used after the caller's lock is released.
	Context []engine.Entry
	// ContextID changes whenever Context changes other than by growing.
	ContextID string
	// TurnRevision changes whenever the open turn does, other than by growing or by joining Context.
	TurnRevision int
	// EngineTools holds the names of the engines' tools that a model has called.
	EngineTools map[string]bool
	// Commits lists the accepted turns of every branch, in order.
	Commits []Commit
	// Engines holds each engine that has been called, or is owed a call.
	Engines map[string]Progress
	// Prompts lists the model calls, in order.
	Prompts []Prompt
	// TurnIDs lists the turns that were begun, in order, whether or not they were accepted.
	TurnIDs []string
	// LastPrompt holds the messages of the latest turn prompt, and HostPrompt those that a host was last given.
	LastPrompt, HostPrompt []*engine.Entry
	// Rewrites holds, for each rewrite, the position of the first entry it replaced.
	Rewrites []int
	// Subagents lists every child that was ever prepared, in order.
	Subagents []Child
	// Asides holds what imported files had beside their messages, in order.
	Asides []*events.SetAside
	Requests
	// HasDropped and HasWordings say that some entry's [View] has had such a change.
	HasDropped, HasWordings bool
	// SinceReset is the index in Commits of the first after the latest reset.
	SinceReset int
	// Gauge is the latest measure of how the model counts.
	Gauge Gauge
	// Retired and Used hold an [events.Retirement] for each keyed request: those
	// of deleted sessions under the same key, and this session's own.
	Retired map[string]bool
	Used    []string
	// Bytes is about how much memory the session takes.
	Bytes int

	trim        trimming
	inheritance events.Inheritance
	nodes       map[string]*Node
	literals    map[string]*Literal
	// literalUses holds the number of the latest prompt at each literal's latest use.
	literalUses map[string]int
	compactions []compaction
	thread      Thread
	// sidePrompts holds the messages of the latest side call with each system prompt.
	sidePrompts map[string][]*engine.Entry
	// viewChange is that of the running step.
	viewChange ViewChange
	// viewSize is that of Path.
	viewSize viewSize
	// sent is what the next turn prompt is compared with, and sentEarlier what that was.
	sent, sentEarlier sentPrompt
}

// Node is an entry in its place in the tree of all branches.
type Node struct {
	engine.Entry
	// Print is of the message as its client knows it, before any rewrite.
	Print transcript.Fingerprint
	// StoredAs identifies the message as it is here.
	StoredAs Identity
	View
	Parent *Node
	// Position is the entry's index on its branch.
	Position int
	// Rewritten marks a replacement, and Idle an entry of an idle heartbeat.
	Rewritten, Idle bool
	// Accepted marks an entry that has joined the transcript, and Imported one of another tool's.
	Accepted, Imported bool
	// Arrival is that of the request that brought the entry. Plan is set on that request's
	// last entry, and so tells which system prompt and tools the conversation had there.
	Arrival events.Arrival
	Plan    *events.Planned

	// Asked is set on a reply that a client may name. It holds the end of its prompt, since the reply before.
	Asked []*engine.Entry

	replacement *Node
	// isMissing marks what a trimmed session has in the place of an entry.
	isMissing bool
	// originalTokens is the count of a rewritten entry as its client has it.
	originalTokens int
}

// Anchor returns the entry's place, as engines are told it.
func (n *Node) Anchor() engine.Anchor {
	a := engine.Anchor{EntryID: n.ID, Position: n.Position}
	if n.Parent != nil {
		a.ParentID = n.Parent.ID
	}
	return a
}

// Current returns the entry as its latest rewrite has left it.
func (n *Node) Current() *Node {
	for n.replacement != nil {
		n = n.replacement
	}
	return n
}

// OpenTurn is a turn that has been admitted and not yet accepted.
type OpenTurn struct {
	Nodes []*Node
	// Answered is how many of Nodes end with the model's latest reply. Any
	// others belong to the running step, or to one that failed.
	Answered int
	// Pruned is as in [events.Pruned].
	Pruned map[string]string
	// Left is the end of the branch that the turn's request moved away from.
	Left *Node
}

// Commit is an accepted turn.
type Commit struct {
	Turn string
	// Key is the client's advancement key, if it gave one.
	Key       string
	Nodes     []*Node
	Heartbeat bool
}

// Apply folds the log's next record into the session. After an error, which
// matches [ErrDamaged], only the head is meaningful. An error of a trimmed session says
// nothing of the log, which may only have named something that the session lacks.
func (s *Session) Apply(r events.Record) error {
	return s.ApplyWhile(r, func(events.Event) bool { return true })
}

// ApplyWhile is like [Session.Apply], and calls proceed after each event, with the session
// as that event has left it. If proceed returns false the session stays so, and can be
// read but not folded any further.
func (s *Session) ApplyWhile(r events.Record, proceed func(events.Event) bool) error {
	// A turn can go back to its old branch only if nothing but its own request's
	// history comes between leaving that branch and being admitted.
	var left *Node
	err := s.foldWhile(r, func(frame events.Frame, e events.Event) error {
		previous, contextID := s.Leaf(), s.ContextID
		err := s.observe(frame, e)
		if err == nil && s.ContextID != contextID {
			err = s.checkContext()
		}
		if err == nil {
			s.trackThread(e)
			s.trackRequests(frame, e)
		}
		if _, admitted := e.Data.(*events.Admitted); admitted && left != nil {
			s.Open.Left = left
		}
		if isDivergence(e) {
			left = previous
		} else if !bringsHistory(e) {
			left = nil
		}
		return err
	}, proceed)
	s.Bytes += len(r.Data) + len(r.Body) + frameBytes
	return err
}

func isDivergence(e events.Event) bool {
	branched, ok := e.Data.(*events.Branched)
	return ok && branched.Reason == events.BranchDiverged
}

func bringsHistory(e events.Event) bool {
	committed, ok := e.Data.(*events.Committed)
	return ok && committed.Reason == events.CommitHistory
}

func (s *Session) observe(frame events.Frame, e events.Event) error {
	switch d := e.Data.(type) {
	case *events.Created:
		s.nodes, s.literals, s.Engines = map[string]*Node{}, map[string]*Literal{}, map[string]Progress{}
		s.ContextID, s.sidePrompts, s.literalUses = e.ID, map[string][]*engine.Entry{}, map[string]int{}
		return s.inherit(e, d.Origin)
	case *events.Deleted:
		*s = Session{Head: s.Head, inheritance: s.inheritance, Retired: make(map[string]bool, len(d.Retired))}
		for _, retirement := range d.Retired {
			s.Retired[retirement] = true
		}
	case *events.Admitted:
		s.use(d.Key)
		s.noteTurn(e)
		s.viewChange = ViewChange{}
		return s.extendTurn(d.Replaces, d.Entries)
	case *events.StepFailed:
		s.failStep(d)
	case *events.ViewChanged:
		return s.changeView(e, d)
	case *events.Pruned:
		return s.prune(d)
	case *events.Committed:
		return s.commit(e, d)
	case *events.Branched:
		return s.branch(e, d)
	case *events.Compacted:
		return s.compact(e, d)
	case *events.CompactionUndone:
		return s.uncompact(e, d)
	case *events.SetAside:
		s.Asides = append(s.Asides, d)
	case *events.Restored:
		s.Engines, s.Subagents, s.ContextID = map[string]Progress{}, nil, e.ID
	case *events.Pinned:
		return s.pin(e, d)
	case *events.Literal:
		s.storeLiteral(d)
	case *events.Planned:
		return s.plan(frame, e, d)
	case *events.Replied:
		return s.reply(d)
	case *events.ModelFailed:
		return s.modelFailed(d)
	case *events.CommandAnswered:
		s.use(d.Key)
	case *events.Rewritten:
		return s.rewrite(e, d)
	default:
		s.trackEngines(e)
		s.trackSubagents(e)
	}
	return nil
}

// noteTurn takes an event that begins a turn, unless one is open.
func (s *Session) noteTurn(e events.Event) {
	if s.Turn.ID == "" {
		s.TurnIDs = append(s.TurnIDs, e.ID)
	}
}

func (s *Session) use(key string) {
	if key != "" {
		s.Used = append(s.Used, events.Retirement(key))
	}
}

// IsRetired reports whether a deleted session has used the key. A tombstone of format 1 has
// each key hashed with its request's digest.
func (s *Session) IsRetired(key, digest string) bool {
	return s.Retired[events.Retirement(key)] || s.Retired[events.HashStrings(key, digest)]
}

// extendTurn replaces the open turn's last few entries with others.
func (s *Session) extendTurn(replaces int, entries []engine.Entry) error {
	keep := len(s.Open.Nodes) - replaces
	if replaces < 0 || keep < s.Open.Answered {
		return fmt.Errorf("the open turn does not have %d unanswered entries", replaces)
	}
	if replaces > 0 {
		s.TurnRevision++
	}
	s.Open.Nodes = s.Open.Nodes[:keep]
	parent := s.Leaf()
	if keep > 0 {
		parent = s.Open.Nodes[keep-1]
	}
	for _, entry := range entries {
		if err := s.checkNewID(entry.ID); err != nil {
			return err
		}
		node := s.newNode(entry)
		node.Parent, node.Position = parent, len(s.Path)+len(s.Open.Nodes)
		s.nodes[node.ID], s.Open.Nodes, parent = node, append(s.Open.Nodes, node), node
	}
	return nil
}

func (s *Session) checkNewID(id string) error {
	if id == "" || s.nodes[id] != nil {
		return fmt.Errorf("the entry id %q is missing or taken", id)
	}
	return s.lacks(s.mayLackID(id))
}

func (s *Session) prune(d *events.Pruned) error {
	if s.Open.Pruned == nil {
		s.Open.Pruned = map[string]string{}
	}
	for id, hash := range d.Entries {
		if hash != "" && s.literals[hash] == nil {
			return fmt.Errorf("no literal has the hash %q", hash)
		}
		s.Open.Pruned[id] = hash
	}
	return nil
}

func (s *Session) commit(e events.Event, d *events.Committed) error {
	if err := s.extendTurn(d.Replaces, d.Entries); err != nil {
		return err
	}
	turn := s.Open.Nodes
	if len(turn) == 0 || len(s.Path)+len(turn) != d.Length {
		return errors.New("the turn is empty or does not give the stated length")
	}
	for _, n := range turn {
		n.Accepted, n.Imported = true, d.Reason == events.CommitImport
	}
	s.noteTurn(e)
	s.Engines[d.Owes] = s.Progress(d.Owes)
	s.use(d.Key)
	s.Commits = append(s.Commits, Commit{Turn: cmp.Or(s.Turn.ID, e.ID), Key: d.Key, Nodes: turn, Heartbeat: d.Heartbeat})
	s.Path, s.Open = append(s.Path, turn...), OpenTurn{}
	if !d.Idle {
		s.viewSize.addAll(turn)
		for _, n := range turn {
			s.Context = append(s.Context, *n.Shown())
		}
		return nil
	}
	for _, n := range turn {
		n.Idle, n.Tokens, n.Extra = true, 0, n.Extra.With("excludeFromContext", "true")
	}
	return nil
}

// Leaf returns the transcript's last entry, or nil.
func (s *Session) Leaf() *Node {
	if len(s.Path) == 0 {
		return nil
	}
	return s.Path[len(s.Path)-1]
}

// Node returns the entry with that id on any branch, or nil.
func (s *Session) Node(id string) *Node { return s.nodes[id] }

// Nodes yields every entry and summary that the session holds, in no order.
func (s *Session) Nodes() iter.Seq[*Node] { return maps.Values(s.nodes) }

// OnPath reports whether n is an entry of the transcript.
func (s *Session) OnPath(n *Node) bool {
	return n != nil && n.Position < len(s.Path) && s.Path[n.Position] == n
}

// Entries returns a copy of the nodes' entries.
func Entries(nodes []*Node) []engine.Entry {
	entries := make([]engine.Entry, len(nodes))
	for i, n := range nodes {
		entries[i] = n.Entry
	}
	return entries
}
