package projections

import (
	"fmt"
	"iter"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
)

// View is an entry's part in its client's view: what the latest request that reached
// back to the entry held. It is kept on the entry, so a branch that is returned to has it still.
type View struct {
	// Dropped says that the client no longer sends the entry.
	Dropped bool
	// EndsCompaction marks the last entry that a summary of the client's own stands for.
	EndsCompaction bool
	// Added marks a message that is in the view alone. Its Parent is the entry that it follows.
	Added bool
	// Hidden marks an entry of a round with an engine's tools, which no client has.
	Hidden bool
	// ForClient is as in [events.Replied]. EngineResults are those that wait for the client's own.
	ForClient     *engine.Message
	EngineResults []engine.Message
	// Before and After hold the added messages around the entry. Only a first entry has any before it.
	Before, After []*Node

	// Sent is the client's exact form, if that is not the stored one, and SentAs identifies it.
	Sent   *engine.Entry
	SentAs Identity
	// reworded is set if the client's form says something else than the stored one.
	reworded *engine.Entry
}

// Identity is what tells a message from others.
type Identity struct {
	// Print stands for all that it says. Key stands for the ids of its tool calls, if it
	// makes or answers any, since clients rewrite the rest. Otherwise Key stands for its text.
	Print, Key transcript.Fingerprint
}

// IdentityOf identifies a message.
func IdentityOf(m engine.Message) Identity {
	if m.Role == engine.RoleAssistant && len(m.Content) > 1 && slices.ContainsFunc(m.Content, isOpaque) {
		// Only a client of the model's own API gets these, so a copy of the reply need not have them.
		said := m
		said.Content = slices.DeleteFunc(slices.Clone(m.Content), isOpaque)
		if said.Text() != "" || len(said.ToolCalls()) > 0 {
			m = said
		}
	}
	id := Identity{Print: transcript.FingerprintOf(m)}
	essence := engine.Message{Role: m.Role, ToolCallID: m.ToolCallID, Content: m.ToolCalls()}
	for i := range essence.Content {
		essence.Content[i].Arguments = "{}"
	}
	switch {
	case m.ToolCallID != "" || len(essence.Content) > 0:
		id.Key = transcript.FingerprintOf(essence)
	default:
		id.Key = id.Print
	}
	return id
}

// FingerprintOf returns that of all of the message that id identifies.
func (id Identity) FingerprintOf(m *engine.Message) transcript.Fingerprint {
	if m.Role == engine.RoleAssistant && len(m.Content) > 1 && slices.ContainsFunc(m.Content, isOpaque) {
		return transcript.FingerprintOf(*m)
	}
	return id.Print
}

func isOpaque(b engine.Block) bool {
	return b.Type != engine.BlockText && b.Type != engine.BlockThinking && b.Type != engine.BlockToolCall
}

// newNode adds to the session's size what an entry takes beside its text.
func (s *Session) newNode(entry engine.Entry) *Node {
	s.Bytes += entryBytes + len(entry.Content)*blockBytes
	id := IdentityOf(entry.Message)
	return &Node{Entry: withOwnStrings(entry), Print: id.Print, StoredAs: id, View: View{SentAs: id, Hidden: entry.IsHidden()}}
}

// Shown returns the entry as engines get it: in the client's words, with the reasoning and
// signatures that the model gave it. A difference of spelling alone leaves it as stored, so
// that a client's echo of a reply does not change the context.
func (n *Node) Shown() *engine.Entry {
	if n.reworded != nil {
		return n.reworded
	}
	return &n.Entry
}

// Form returns the entry exactly as its client sends it, or else as [Node.Shown] does.
func (n *Node) Form(asSent bool) *engine.Entry {
	if asSent && n.Sent != nil {
		return n.Sent
	}
	return n.Shown()
}

// WithAdded yields the entries of a branch, dropped or not, with the added messages among them.
func WithAdded(branch []*Node) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, n := range branch {
			for _, run := range [...][]*Node{n.Before, {n}, n.After} {
				for _, item := range run {
					if !yield(item) {
						return
					}
				}
			}
		}
	}
}

// ViewChange counts what a request changed in the view.
type ViewChange struct {
	Dropped  int `json:"dropped,omitempty"`
	Restored int `json:"restored,omitempty"`
	// Reworded entries say something else now, and Respelled ones only have another form.
	Reworded  int `json:"reworded,omitempty"`
	Respelled int `json:"respelled,omitempty"`
	Added     int `json:"added,omitempty"`
	// Compacted says that the client has replaced its older messages by a summary.
	Compacted bool `json:"compacted,omitempty"`
}

func (s *Session) changeView(e events.Event, d *events.ViewChanged) (err error) {
	change := &s.viewChange
	if change.Dropped, err = s.setDropped(d.Dropped, true); err != nil {
		return err
	}
	if change.Restored, err = s.setDropped(d.Restored, false); err != nil {
		return err
	}
	if err := s.insert(d); err != nil {
		return err
	}
	change.Added = len(d.Added)
	moved := change.Dropped+change.Restored+len(d.Insertions) > 0
	if moved {
		s.judgeSummaries()
	}
	reworded := false
	for _, w := range d.Wordings {
		n := s.nodes[w.Entry]
		if n == nil {
			return fmt.Errorf("no entry has the id %q", w.Entry)
		}
		before, unchanged := n.SentAs, *n
		if err := n.reword(w); err != nil {
			return fmt.Errorf("the wording of entry %q: %w", w.Entry, err)
		}
		if n.Added || s.OnPath(n) {
			s.viewSize.add(&unchanged, -1)
			s.viewSize.add(n, 1)
		}
		if n.SentAs == before {
			change.Respelled++
		} else {
			change.Reworded++
			reworded = reworded || n.Added || s.OnPath(n)
		}
		s.HasWordings = true
		s.Bytes += n.sentBytes()
	}
	if moved || reworded {
		s.rebuildContext(e)
	} else if change.Reworded > 0 {
		s.TurnRevision++
	}
	return nil
}

func (s *Session) setDropped(runs []events.Part, dropped bool) (count int, _ error) {
	for _, run := range runs {
		nodes, err := s.run(run)
		if err != nil {
			return 0, err
		}
		for _, n := range nodes {
			if err := n.setDropped(dropped); err != nil {
				return 0, err
			}
		}
		count += len(nodes)
	}
	s.HasDropped = s.HasDropped || count > 0
	return count, nil
}

func (s *Session) insert(d *events.ViewChanged) error {
	for _, entry := range d.Added {
		if err := s.checkNewID(entry.ID); err != nil {
			return err
		}
		n := s.newNode(entry)
		n.Added = true
		s.nodes[n.ID] = n
	}
	for _, insertion := range d.Insertions {
		after, position := s.nodes[insertion.After], 0
		var list *[]*Node
		switch {
		case s.OnPath(after):
			list, position = &after.After, after.Position+1
		case insertion.After == "" && len(s.Path) > 0:
			list = &s.Path[0].Before
		default:
			return fmt.Errorf("the entry %q is not in the transcript", insertion.After)
		}
		*list = nil
		for _, id := range insertion.Entries {
			n := s.nodes[id]
			if n == nil || !n.Added {
				return fmt.Errorf("no added message has the id %q", id)
			}
			n.Parent, n.Position = after, position
			*list = append(*list, n)
		}
	}
	return nil
}

func (n *Node) reword(w events.Wording) error {
	if len(w.Edits) == 0 {
		n.Sent, n.SentAs, n.reworded = nil, n.StoredAs, nil
		return nil
	}
	m, err := w.Apply(n.Message)
	if err != nil {
		return err
	}
	shareText(&m, n.Content)
	before := n.SentAs
	n.Sent, n.SentAs = &engine.Entry{ID: n.ID, Message: m, Tokens: w.Tokens}, IdentityOf(m)
	switch {
	case n.SentAs == n.StoredAs:
		n.reworded = nil
	case n.SentAs != before:
		n.reworded = withReasoning(n.Sent, &n.Entry)
	}
	return nil
}

// withReasoning gives a client's form of a reply the parts that only its model can write.
func withReasoning(sent, stored *engine.Entry) *engine.Entry {
	if stored.Role != engine.RoleAssistant {
		return sent
	}
	merged := *sent
	merged.Content, merged.Extra = nil, stored.Extra
	callExtras := map[string]engine.JSON{}
	for _, b := range stored.Content {
		switch b.Type {
		case engine.BlockThinking:
			merged.Content = append(merged.Content, b)
			merged.Tokens = max(sent.Tokens, stored.Tokens)
		case engine.BlockToolCall:
			callExtras[b.ID] = b.Extra
		}
	}
	reasoned := len(merged.Content) > 0
	for _, b := range sent.Content {
		if extra, known := callExtras[b.ID]; known && b.Type == engine.BlockToolCall {
			b.Extra = extra
		}
		if !reasoned || b.Type != engine.BlockThinking {
			merged.Content = append(merged.Content, b)
		}
	}
	return &merged
}
