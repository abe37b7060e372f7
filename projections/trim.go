package projections

import (
	"maps"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Trimmed returns a copy of a session that exists, with only what its next turns are likely to need: its context,
// what its client resends, and its latest prompts and commits. Beyond that it takes 12 bytes an entry.
//
// Path keeps its length. In the place of each missing entry is one placeholder, which is idle, hidden and
// dropped, so that all who ask for the context or the client's view pass over it. The copy folds as the whole
// session does, and gives the same answers, or else [ErrTrimmed].
func (s *Session) Trimmed() *Session {
	c := copier{choice: s.choose(), copies: map[*Node]*Node{}, loose: map[*engine.Entry]*engine.Entry{}, setups: map[setup]*events.Planned{}}
	c.copyNodes()
	t := new(*s)
	t.trim = c.trimming()
	t.Context, t.Rewrites, t.Subagents = slices.Clone(s.Context), slices.Clip(s.Rewrites), slices.Clone(s.Subagents)
	t.Engines, t.EngineTools = maps.Clone(s.Engines), maps.Clone(s.EngineTools)
	t.TurnIDs, t.Used, t.Asides, t.named = nil, nil, nil, nil
	c.copyTranscript(t)
	c.copyPrompts(t)
	t.Bytes = t.measureBytes(len(c.loose), c.looseBytes)
	return t
}

// copier copies what has been chosen. No pointer of the copy leads to a node of the original, which would keep all of that in memory.
type copier struct {
	*choice
	copies map[*Node]*Node
	// loose holds the entries of prompts whose nodes are missing, and looseBytes is their size.
	loose      map[*engine.Entry]*engine.Entry
	looseBytes int
	setups     map[setup]*events.Planned
}

// setup is all that routing reads in the plan of an earlier request.
type setup struct{ api, fields, system, tools string }

func (c *copier) copyNodes() {
	for n := range c.nodes {
		c.copies[n] = new(*n)
	}
	for n := range c.nodes {
		copied := c.copies[n]
		copied.Parent, copied.replacement, copied.Plan, copied.Asked = c.node(n.Parent), c.node(n.replacement), c.plan(n.Plan), nil
		copied.Before, copied.After = c.list(n.Before), c.list(n.After)
	}
}

// node returns a node's copy. For a missing parent that is a stub, with what its child is asked about it.
func (c *copier) node(n *Node) *Node {
	if n != nil && c.copies[n] == nil {
		c.copies[n] = &Node{Entry: engine.Entry{ID: n.ID}, Position: n.Position, Plan: c.plan(n.Plan), isMissing: true}
		c.copies[n].Hidden = n.Hidden
	}
	return c.copies[n]
}

func (c *copier) list(nodes []*Node) []*Node {
	copies := slices.Clone(nodes)
	for i, n := range nodes {
		copies[i] = c.node(n)
	}
	return copies
}

func (c *copier) plan(plan *events.Planned) *events.Planned {
	if plan == nil || c.plans[plan] {
		return plan
	}
	key := setup{plan.API, plan.Fields, plan.System, plan.Tools}
	if c.setups[key] == nil {
		c.setups[key] = &events.Planned{API: key.api, Fields: key.fields, System: key.system, Tools: key.tools}
	}
	return c.setups[key]
}

// entry leaves a literal's entry and a client's form as they are, since they are no part of a node.
func (c *copier) entry(e *engine.Entry) *engine.Entry {
	if e == nil {
		return nil
	}
	switch n := c.s.nodes[e.ID]; {
	case n == nil || e != &n.Entry:
		if n == nil && e.ID != "" || n != nil && !c.nodes[n] {
			c.noteLoose(e, e)
		}
		return e
	case c.nodes[n]:
		return &c.copies[n].Entry
	}
	c.noteLoose(e, new(*e))
	return c.loose[e]
}

func (c *copier) noteLoose(e, copied *engine.Entry) {
	if c.loose[e] == nil {
		c.loose[e] = copied
		c.looseBytes += e.Size()
	}
}

func (c *copier) messages(entries []*engine.Entry) []*engine.Entry {
	copies := slices.Clone(entries)
	for i, e := range entries {
		copies[i] = c.entry(e)
	}
	return copies
}

func (c *copier) copyTranscript(t *Session) {
	s := c.s
	placeholder := &Node{View: View{Dropped: true, Hidden: true}, Idle: true, isMissing: true}
	t.Path = slices.Repeat([]*Node{placeholder}, len(s.Path))
	t.nodes = make(map[string]*Node, len(c.nodes))
	for n := range c.nodes {
		t.nodes[n.ID] = c.copies[n]
		if s.OnPath(n) {
			t.Path[n.Position] = c.copies[n]
		}
	}
	t.Open.Nodes, t.Open.Left, t.Open.Pruned = c.list(s.Open.Nodes), c.node(s.Open.Left), maps.Clone(s.Open.Pruned)
	t.Latest.Reply, t.thread.Reply = c.node(s.Latest.Reply), c.node(s.thread.Reply)
	if s.Stopped != nil {
		t.Stopped = &Stopped{Question: c.list(s.Stopped.Question), Partial: s.Stopped.Partial}
	}
	t.Commits, t.SinceReset = slices.Clone(c.commits), max(0, s.SinceReset-len(s.Commits)+len(c.commits))
	for i := range t.Commits {
		t.Commits[i].Nodes = c.list(t.Commits[i].Nodes)
	}
	t.compactions = c.compactions
	for i := range t.compactions {
		compaction := &t.compactions[i]
		compaction.summary, compaction.through, compaction.unread = c.node(compaction.summary), c.node(compaction.through), c.list(compaction.unread)
	}
}

func (c *copier) copyPrompts(t *Session) {
	s := c.s
	t.Prompts, t.sidePrompts, t.literals, t.literalUses = c.prompts, c.sidePrompts, c.literals, map[string]int{}
	for i := range t.Prompts {
		t.Prompts[i].last = c.entry(t.Prompts[i].last)
	}
	for system, messages := range t.sidePrompts {
		t.sidePrompts[system] = c.messages(messages)
	}
	for hash := range t.literals {
		t.literalUses[hash] = s.literalUses[hash]
	}
	t.LastPrompt, t.HostPrompt, t.LastAnswered = c.messages(s.LastPrompt), c.messages(s.HostPrompt), c.messages(s.LastAnswered)
	t.sentEarlier = c.sentEarlier
	t.sent.messages, t.sentEarlier.messages = c.messages(s.sent.messages), c.messages(c.sentEarlier.messages)
}

// trimming adds what goes now to what the session lacked before.
func (c *copier) trimming() trimming {
	s, t := c.s, c.s.trim
	t.isTrimmed, t.from, t.turnIDs = true, c.from, s.TurnsBegun()
	// An entry of another branch that stays is cut off from the rest of its branch.
	t.addKeys(s.nodes, func(n *Node) bool { return !c.nodes[n] || !s.OnPath(n.Current()) && !s.OnPath(n) })
	for _, n := range s.nodes {
		if c.nodes[n] {
			continue
		}
		if n.ID > t.newestID && isULID(n.ID) {
			t.newestID = n.ID
		}
		switch {
		case !s.OnPath(n):
		case n.Dropped:
			t.droppedEnd = max(t.droppedEnd, n.Position+1)
		case !n.Idle:
			t.sentEnd = max(t.sentEnd, n.Position+1)
			t.size.add(n, 1)
		}
	}
	if n := len(s.Prompts); n > keptPrompts {
		t.promptsFrom = s.Prompts[n-keptPrompts].Version
	}
	t.lacksSummaries = t.lacksSummaries || len(c.compactions) < len(s.compactions)
	t.lacksEarlierSummary = t.lacksSummaries && s.inForce() != nil
	return t
}
