package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// ImportEngine is named as the author of imported summaries.
const ImportEngine = "import"

// Transcript is one branch of a conversation, in the form of no tool in particular.
type Transcript struct {
	// Source, if set, is the id of the aside that names the conversation.
	Source string
	// Items are in order, and no two have the same id.
	Items []Item
}

// Item is a message, a summary if it has Through, or an aside if it has Aside.
type Item struct {
	ID      string
	Message engine.Message
	// Through is the id of an earlier message: the last that the summary covers.
	Through string
	Aside   engine.JSON
}

// IsMessage reports whether the item is neither a summary nor an aside.
func (i Item) IsMessage() bool { return i.Through == "" && i.Aside == "" }

// Tally counts items by their kind.
type Tally struct {
	Messages    int `json:"messages"`
	Compactions int `json:"compactions"`
	Other       int `json:"other"`
}

func (t *Tally) count(item Item) {
	switch {
	case item.Aside != "":
		t.Other++
	case item.Through != "":
		t.Compactions++
	default:
		t.Messages++
	}
}

// Merged says what became of a transcript's items.
type Merged struct {
	Added, Present Tally
	// Changed holds the ids of messages that the session has in another wording, which it keeps.
	Changed []string
	// Left counts the session's messages that are now on another branch.
	Left int
}

// Merge returns the events that add what s lacks of t, and leave s on t's branch. An
// item is known by its id alone. No step may be running.
func (t Transcript) Merge(s *projections.Session, env Env, name Name, owes string) ([]events.Event, Merged, error) {
	m := merge{s: s, env: env, owes: owes, batch: env.Create(s, name), asides: map[string]bool{s.ID: s.Exists()}}
	for _, aside := range s.Asides {
		m.asides[aside.ID] = true
	}
	branch, grows, err := t.locate(s)
	if err == nil {
		err = m.moveTo(branch, grows, len(branch) > 0 || m.asides[t.Source])
	}
	if err != nil {
		return nil, Merged{}, err
	}
	m.places, m.sums = map[string]int{}, []int{0}
	for _, n := range branch {
		m.extend(n.Entry)
	}
	for _, item := range t.Items {
		m.add(item)
	}
	m.closeTurn()
	return m.batch, m.Merged, nil
}

// merge is a [Transcript.Merge] under way.
type merge struct {
	Merged
	s      *projections.Session
	env    Env
	owes   string
	asides map[string]bool
	batch  []events.Event

	// ids is the branch so far, and sums[n] the tokens of its first n entries.
	ids  []string
	sums []int
	// places gives the position of each message that has been passed, and last is the latest one's id.
	places map[string]int
	last   string
	// covers and summaryTokens describe the latest summary.
	covers, summaryTokens int
	// turn is not committed yet, and the events in held wait for it.
	turn []engine.Entry
	held []events.Event
}

// moveTo makes branch the session's, unless the session is further along it and nothing is to follow.
func (m *merge) moveTo(branch []*projections.Node, grows, related bool) error {
	shared := 0
	for shared < len(branch) && m.s.OnPath(branch[shared]) {
		shared++
	}
	if shared == len(branch) && !grows {
		return nil
	}
	left := slices.Concat(m.s.Path[shared:], m.s.Open.Nodes)
	switch {
	case len(left) > 0 && !related:
		return Refuse(CodeConflict, "key", "the session holds another conversation: import into a new session, or reset this one")
	case slices.ContainsFunc(left, func(n *projections.Node) bool { return !n.Imported }):
		return Refuse(CodeConflict, "key", "the session has turns of its own after message %d, and the file would take their place: import into a new session", shared)
	}
	if m.Left = len(left); len(left) > 0 || shared < len(branch) {
		m.batch = append(m.batch, m.env.Event(branchTo(branch)))
	}
	return nil
}

func (m *merge) extend(e engine.Entry) {
	m.ids, m.sums = append(m.ids, e.ID), append(m.sums, m.sums[len(m.ids)]+e.Tokens)
}

func (m *merge) add(item Item) {
	known := m.s.Node(item.ID)
	switch {
	case item.Aside != "" && m.asides[item.ID]:
	case item.Aside != "":
		m.hold(item, &events.SetAside{ID: item.ID, After: m.last, Entry: item.Aside})
		return
	case known == nil && item.Through != "" && m.overtaken(item):
	case known == nil && item.Through != "":
		m.hold(item, m.compaction(item))
		return
	case known == nil:
		m.addMessage(item)
		return
	case item.Through != "":
		m.covers, m.summaryTokens = m.places[item.Through]+1, known.Tokens
	default:
		m.places[item.ID], m.last = known.Position, item.ID
		if known.Imported && !known.Equal(item.Message) {
			m.Changed = append(m.Changed, item.ID)
		}
	}
	m.Present.count(item)
}

func (m *merge) hold(item Item, data events.Data) {
	m.Added.count(item)
	if m.held = append(m.held, m.env.Event(data)); len(m.turn) == 0 {
		m.closeTurn()
	}
}

// addMessage begins a turn where a user speaks after someone else has.
func (m *merge) addMessage(item Item) {
	if n := len(m.turn); n > 0 && item.Message.Role == engine.RoleUser && m.turn[n-1].Role != engine.RoleUser {
		m.closeTurn()
	}
	entry := engine.Entry{ID: item.ID, Message: item.Message, Tokens: tokens.Message(item.Message)}
	m.places[item.ID], m.last, m.turn = len(m.ids), item.ID, append(m.turn, entry)
	m.extend(entry)
	m.Added.count(item)
}

// overtaken is true of a summary that covers less than the session's own does.
func (m *merge) overtaken(item Item) bool {
	_, covers := m.s.Summary()
	return m.Left == 0 && m.places[item.Through]+1 < covers
}

func (m *merge) compaction(item Item) *events.Compacted {
	size := func() int { return m.summaryTokens + m.sums[m.places[m.last]+1] - m.sums[m.covers] }
	before, through := size(), m.places[item.Through]
	summary := engine.Entry{ID: item.ID, Message: item.Message, Tokens: tokens.Message(item.Message)}
	m.covers, m.summaryTokens = through+1, summary.Tokens
	return &events.Compacted{Engine: ImportEngine, Summary: summary, Through: m.ids[through], TokensBefore: before, TokensAfter: size()}
}

func (m *merge) closeTurn() {
	if len(m.turn) > 0 {
		m.batch = append(m.batch, m.env.Event(&events.Committed{Entries: m.turn, Length: len(m.ids), Reason: events.CommitImport, Owes: m.owes}))
	}
	m.batch, m.turn, m.held = append(m.batch, m.held...), nil, nil
}
