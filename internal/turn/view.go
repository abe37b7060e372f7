package turn

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// clientAuthor is named as the author of a summary that a client made.
const clientAuthor = "client"

// viewDiff is how a placed request differs from the view that the session has.
type viewDiff struct {
	change events.ViewChanged
	// compaction is set if the client has put a summary in place of older messages.
	compaction *events.Compacted
	// entryIDs holds the id of the entry for each of the request's known messages.
	entryIDs []string
	// respelled holds, by id, the new form of each entry that says what it said before. A change
	// of only that kind leaves the context as it is, so the step need not wait for its write.
	respelled map[string]*engine.Entry
	// reworded says that some entry now says something else.
	reworded bool
	// lastMoved is the position of the last entry that is dropped, restored or given other
	// neighbours, or -1.
	lastMoved int
}

func (d *viewDiff) changesContext() bool { return d.reworded || d.lastMoved >= 0 }

// differ works out a [viewDiff], item by item.
type differ struct {
	viewDiff
	*history
	env Env
	// asSent says that the backend gets the client's exact form, so that spelling matters.
	asSent bool
	echoes *echoes
	// known holds the added messages that the view has, which may have moved.
	known map[projections.Identity]*projections.Node

	// entry is the latest entry passed, and beside the ids of the added messages since.
	entry  *projections.Node
	beside []string
	first  *projections.Node
	// droppedReply says that a reply has been newly dropped since the last paired message.
	droppedReply bool
}

func (p placement) diff(st *Step) viewDiff {
	d := differ{viewDiff: viewDiff{lastMoved: -1}, history: st.req.history, env: st.env, asSent: st.forms.asSent, echoes: &st.Memo.echoes}
	if len(p.items) == 0 {
		return d.viewDiff
	}
	d.first, d.entryIDs = p.branch[0], make([]string, 0, len(p.partners))
	d.echoes.begin(len(p.partners))
	defer d.echoes.end()
	if slices.Contains(p.partners, unpaired) {
		d.known = unpairedAdded(p)
	}
	d.fill(p.items[:p.filled])
	next := p.filled
	for i := 0; i < len(p.partners); i++ {
		unknown := i
		for i < len(p.partners) && p.partners[i] == unpaired {
			i++
		}
		end := len(p.items)
		if i < len(p.partners) {
			end = p.partners[i]
		}
		d.drop(p.items[next:end])
		d.add(unknown, i)
		if next = end; i < len(p.partners) {
			d.keep(p.items[end], i)
			next++
		}
	}
	d.drop(p.items[next:])
	d.closeEntry()
	if p.summary != nil {
		d.compact(p.summary)
	}
	return d.viewDiff
}

func unpairedAdded(p placement) map[projections.Identity]*projections.Node {
	paired := make([]bool, len(p.items))
	for _, j := range p.partners {
		if j != unpaired {
			paired[j] = true
		}
	}
	known := map[projections.Identity]*projections.Node{}
	for j := p.filled; j < len(p.items); j++ {
		if n := p.items[j]; n.Added && !paired[j] {
			known[n.SentAs] = n
		}
	}
	return known
}

// fill takes the items that the request leaves to the transcript. All of them are in its
// view, but for those that the client has summarised.
func (d *differ) fill(items []*projections.Node) {
	compacted := compactedItems(items)
	for i, n := range items {
		d.pass(n)
		if n.Dropped && i >= compacted {
			d.move(&d.change.Restored, n)
		}
	}
}

// drop takes items that the request lacks.
func (d *differ) drop(items []*projections.Node) {
	for _, n := range items {
		if n.Added {
			continue
		}
		d.pass(n)
		if isVisible(n) {
			d.move(&d.change.Dropped, n)
			d.droppedReply = d.droppedReply || isReply(n.Message)
		}
	}
}

// keep takes an item that the request has as its message i.
func (d *differ) keep(n *projections.Node, i int) {
	d.pass(n)
	d.droppedReply = false
	d.entryIDs = append(d.entryIDs, n.ID)
	if n.Dropped {
		d.move(&d.change.Restored, n)
	}
	d.word(n, i)
}

// add takes messages that are no entry. New ones, where replies have just been dropped, are a summary.
func (d *differ) add(start, end int) {
	added := len(d.change.Added)
	for i := start; i < end; i++ {
		if n := d.known[d.ids[i].Identity]; n != nil {
			delete(d.known, d.ids[i].Identity)
			d.beside, d.entryIDs = append(d.beside, n.ID), append(d.entryIDs, n.ID)
			d.word(n, i)
			continue
		}
		entry := d.env.entries(d.messages[i])[0]
		d.change.Added = append(d.change.Added, entry)
		d.beside, d.entryIDs = append(d.beside, entry.ID), append(d.entryIDs, entry.ID)
	}
	if d.droppedReply && len(d.change.Added) > added {
		d.compact(d.messages[start:end])
	}
}

// compact takes messages for the summary of all up to the latest entry passed.
func (d *differ) compact(summary []engine.Message) {
	texts := make([]string, len(summary))
	for i, m := range summary {
		texts[i] = m.Text()
	}
	entry := d.env.entries(engine.NewMessage(engine.RoleCompactionSummary, strings.Join(texts, "\n\n")))[0]
	d.compaction = &events.Compacted{Engine: clientAuthor, ByClient: true, Summary: entry, Through: d.entry.ID}
}

// pass moves on to an item that is in the view, or to an entry that is not.
func (d *differ) pass(n *projections.Node) {
	if n.Added {
		d.beside = append(d.beside, n.ID)
		return
	}
	d.closeEntry()
	d.entry, d.beside = n, nil
}

// closeEntry notes the added messages after the latest entry, if those have changed.
func (d *differ) closeEntry() {
	insertion, had, position := events.Insertion{Entries: d.beside}, d.first.Before, 0
	if d.entry != nil {
		insertion.After, had, position = d.entry.ID, d.entry.After, d.entry.Position
	}
	if !slices.EqualFunc(had, d.beside, func(n *projections.Node, id string) bool { return n.ID == id }) {
		d.change.Insertions = append(d.change.Insertions, insertion)
		d.lastMoved = max(d.lastMoved, position)
	}
}

// move adds an entry to a list of runs.
func (d *differ) move(runs *[]events.Part, n *projections.Node) {
	d.lastMoved = max(d.lastMoved, n.Position)
	if last := len(*runs) - 1; last >= 0 && n.Parent != nil && (*runs)[last].Last == n.Parent.ID {
		(*runs)[last].Last = n.ID
		(*runs)[last].Count++
		return
	}
	*runs = append(*runs, events.Part{Last: n.ID, Count: 1})
}

// word notes how message i differs from the form in which the client last sent that item.
func (d *differ) word(n *projections.Node, i int) {
	same, sent, last := d.ids[i].Identity == n.SentAs, &d.messages[i], &n.Form(true).Message
	if n.Idle || same && (!d.asSent || d.echoes.recurs(i, echoOf(d.ids[i], last))) {
		return
	}
	m := d.api.Echoed(*sent, n.Message)
	m.Timestamp = n.Timestamp
	switch {
	case same && m.Equal(*last):
		d.echoes.note(i, echoOf(d.ids[i], last))
		return
	case n.Rewritten && n.Sent == nil && (same || d.ids[i].Identity == n.StoredAs):
		return // the engine's rewrite stands until the client changes the message
	case n.ForClient != nil && (same || len(m.ToolCalls()) > 0):
		return // the client's copy lacks the engine's calls, and repeats the words of hidden replies
	}
	wording, form := events.Wording{Entry: n.ID}, &n.Entry
	if !m.Equal(n.Message) {
		form = &engine.Entry{ID: n.ID, Message: m, Tokens: tokens.Message(m)}
		wording.Edits, wording.Tokens = events.EditsOf(n.Message, m), form.Tokens
	}
	d.change.Wordings = append(d.change.Wordings, wording)
	if !same {
		d.reworded = true
		return
	}
	if d.respelled == nil {
		d.respelled = map[string]*engine.Entry{}
	}
	d.respelled[n.ID] = form
}

// events returns the change for the log, given the request's history as the step has counted it.
func (d *viewDiff) events(s *projections.Session, env Env, h *history) (batch []events.Event) {
	if !d.changesContext() && len(d.respelled) == 0 {
		return nil
	}
	batch = append(batch, env.Event(&d.change))
	if c := d.compaction; c != nil {
		c.TokensBefore = engine.TotalTokens(s.Context) + engine.TotalTokens(projections.Entries(s.Open.Nodes))
		for i, id := range d.entryIDs {
			if n := s.Node(id); n != nil {
				c.TokensAfter += n.Tokens
			} else {
				c.TokensAfter += tokens.Message(h.messages[i])
			}
		}
		batch = append(batch, env.Event(c))
	}
	return batch
}
