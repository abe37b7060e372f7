package projections

import (
	"cmp"
	"maps"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

const (
	// minGap is the fewest entries in a row that are worth leaving out, and keptEnd how many of the last always stay.
	minGap, keptEnd = 8, 8
	// keptPrompts of the latest calls stay, and at most maxTurnPrompts before them for the sake of their usage.
	keptPrompts, maxTurnPrompts = 4, 16
	// maxOwedCommits stay for an engine that is behind.
	maxOwedCommits = 8
	// spareLiteralBytes is for the system prompts and tools of earlier calls, which would be logged again if they came back.
	spareLiteralBytes = 128 << 10
)

// choice is what a session keeps when it is trimmed.
type choice struct {
	s     *Session
	nodes map[*Node]bool
	// from is as in [trimming].
	from        int
	prompts     []Prompt
	commits     []Commit
	compactions []compaction
	sidePrompts map[string][]*engine.Entry
	sentEarlier sentPrompt
	// plans holds those that stay whole.
	plans    map[*events.Planned]bool
	literals map[string]*Literal
}

func (s *Session) choose() *choice {
	c := &choice{s: s, nodes: map[*Node]bool{}, plans: map[*events.Planned]bool{}}
	c.choosePrompts()
	c.chooseCommits()
	c.keepRequests()
	c.chooseCompactions()
	c.keepTranscript()
	c.chooseLiterals()
	return c
}

func (c *choice) keep(nodes ...*Node) {
	for _, n := range nodes {
		if n != nil && !n.isMissing && !c.nodes[n] {
			c.nodes[n] = true
			c.keep(n.replacement)
			c.keep(n.Before...)
			c.keep(n.After...)
		}
	}
}

// choosePrompts keeps the latest calls, and of the earlier ones those that a step learns from: the
// last two that a model has measured, and one refusal of each kind with the call that followed it.
func (c *choice) choosePrompts() {
	all := c.s.Prompts
	type refusal struct{ model, cause string }
	refusals, kept := map[refusal]bool{}, make([]bool, len(all)+1)
	turnPrompts, measured := 0, 0
	for i := range slices.Backward(all) {
		p := &all[i]
		kept[i] = i >= len(all)-keptPrompts
		if !kept[i] && p.Plan.Purpose == "" && measured < 2 && turnPrompts < maxTurnPrompts {
			kept[i] = true
			turnPrompts++
			if p.Replied && !p.Usage.Summed {
				measured++
			}
		}
		if p.Failure == nil {
			continue
		}
		kind := refusal{p.Plan.Model, p.Failure.Cause}
		if i+1 < len(all) && all[i+1].Replied && all[i+1].Turn == p.Turn && all[i+1].Plan.Model == kind.model && !refusals[kind] {
			kept[i], refusals[kind] = true, true
		}
		kept[i+1] = kept[i+1] || kept[i]
	}
	c.sidePrompts = map[string][]*engine.Entry{}
	for i, p := range all {
		if !kept[i] {
			continue
		}
		c.prompts, c.plans[p.Plan] = append(c.prompts, p), true
		if messages := c.s.sidePrompts[p.Plan.System]; messages != nil && p.Plan.Purpose == events.PurposeSide && i >= len(all)-keptPrompts {
			c.sidePrompts[p.Plan.System] = messages
		}
	}
}

// chooseCommits keeps the latest, and those that engines are still owed.
func (c *choice) chooseCommits() {
	s, count := c.s, 1
	for id := range s.Owed {
		count = max(count, min(s.Turns-s.Progress(id).Through, maxOwedCommits))
	}
	c.commits = s.Commits[max(0, len(s.Commits)-count):]
	for _, commit := range c.commits {
		c.keep(commit.Nodes[0].Parent)
		c.keep(commit.Nodes...)
	}
}

// keepRequests keeps what the next request and its prompt are compared with.
func (c *choice) keepRequests() {
	s := c.s
	c.keep(s.Open.Nodes...)
	c.keep(s.Open.Left, s.Latest.Reply, s.thread.Reply)
	if s.Stopped != nil {
		c.keep(s.Stopped.Question...)
	}
	for _, n := range slices.Concat(latestRequests(s.Path), latestRequests(s.Open.Nodes)) {
		c.keep(n)
		c.plans[n.Plan] = true
	}
	// A request that starts over may show that the first was a side call, by that and by the turn after it.
	if first := slices.IndexFunc(s.Path, func(n *Node) bool { return n.Plan != nil }); first >= 0 {
		c.keep(s.Path[first:min(first+3, len(s.Path))]...)
		c.keep(s.Path[first].Parent)
		c.plans[s.Path[first].Plan] = true
	}
	c.sentEarlier = s.sentEarlier
	if s.sentEarlier.compactions != s.sent.compactions { // it has all of the old context
		c.sentEarlier = sentPrompt{isMissing: true}
	}
	for _, sent := range []sentPrompt{s.sent, c.sentEarlier} {
		c.plans[sent.plan] = true
		for _, e := range sent.messages {
			n := s.nodes[e.ID]
			c.keep(n)
			if n != nil && n.Added {
				c.keep(n.Parent)
			}
		}
	}
	delete(c.plans, nil)
}

// chooseCompactions keeps the one in force and those after it. It begins earlier if a prompt that stays has an earlier summary.
func (c *choice) chooseCompactions() {
	inForce := c.s.inForce()
	for i := range c.s.compactions {
		compaction := &c.s.compactions[i]
		wanted := compaction == inForce || c.nodes[compaction.summary]
		if wanted || len(c.compactions) > 0 || inForce == nil && c.s.OnPath(compaction.through) {
			c.compactions = append(c.compactions, *compaction)
			c.keep(compaction.summary, compaction.through)
			c.keep(compaction.unread...)
		}
	}
}

// keepTranscript keeps the context, and all of the client's view if it resends that. The opening
// stays too, since it tells one conversation from another. A tool round stays whole or not at all.
func (c *choice) keepTranscript() {
	s, covered := c.s, c.s.Covered()
	latest := slices.Concat(latestRequests(s.Open.Nodes), latestRequests(s.Path))
	resends := len(latest) > 0 && latest[0].Arrival == events.ArrivedWhole
	isNeeded := func(n *Node) bool {
		isSent := !n.Dropped && (resends || !n.Idle && n.Position >= covered)
		return isSent || c.nodes[n] || n.Pinned || len(n.Before)+len(n.After) > 0 || n.Position >= len(s.Path)-keptEnd
	}
	firstReply := slices.IndexFunc(s.Path, func(n *Node) bool { return n.Role == engine.RoleAssistant })
	c.keep(s.Path[:firstReply+1]...)
	if first := slices.IndexFunc(s.Path, func(n *Node) bool { return !n.Dropped && !n.Idle }); first >= 0 {
		c.keep(s.Path[first])
	}
	for end := len(s.Path); end > 0; {
		start := end - 1
		for start > 0 && continuesRound(s.Path[start]) {
			start--
		}
		// Hidden rounds are dropped with the entry that they led to.
		ledToKept := s.Path[end-1].Hidden && end < len(s.Path) && c.nodes[s.Path[end]]
		if round := s.Path[start:end]; ledToKept || slices.ContainsFunc(round, isNeeded) {
			c.keep(round...)
		}
		end = start
	}
	c.keepEnd()
}

// keepEnd keeps all that follows the last gap which is worth leaving, so that a regenerate or an edit finds its place.
func (c *choice) keepEnd() {
	gap := 0
	for i, n := range c.s.Path {
		if gap++; c.nodes[n] {
			gap = 0
		}
		if gap >= minGap || n.isMissing || gap > 0 && c.from == i && i > 0 {
			c.from = i + 1
		}
	}
	c.keep(c.s.Path[c.from:]...)
}

// chooseLiterals keeps those of the plans and prompts that stay, and then those that were used last.
func (c *choice) chooseLiterals() {
	s := c.s
	c.literals = map[string]*Literal{}
	keep := func(hashes ...string) {
		for _, hash := range hashes {
			if literal := s.literals[hash]; literal != nil {
				c.literals[hash] = literal
			}
		}
	}
	for plan := range c.plans {
		keep(literalsOf(plan)...)
	}
	for _, p := range c.prompts {
		keep(p.repeated)
	}
	keep(slices.Collect(maps.Values(s.Open.Pruned))...)
	inPrompts := map[*engine.Entry]bool{}
	for _, messages := range slices.AppendSeq([][]*engine.Entry{s.LastPrompt, s.HostPrompt, s.LastAnswered}, maps.Values(c.sidePrompts)) {
		for _, e := range messages {
			if e.ID == "" {
				inPrompts[e] = true
			}
		}
	}
	room := spareLiteralBytes
	for _, hash := range slices.SortedFunc(maps.Keys(s.literals), func(a, b string) int {
		return cmp.Or(s.literalUses[b]-s.literalUses[a], cmp.Compare(a, b))
	}) {
		switch literal := s.literals[hash]; {
		case inPrompts[&literal.Entry]:
			keep(hash)
		case c.literals[hash] == nil && literal.bytes() <= room:
			keep(hash)
			room -= literal.bytes()
		}
	}
}
