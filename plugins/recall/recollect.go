package recall

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

// Less than minNoteTokens would hold only the notes' heading.
const minNoteTokens, maxNoteTokens = 50, 1000

// recollection is what was recalled for a turn. Its later steps would work out the same, and are spared that.
type recollection struct {
	// after and prompt identify the turn, and working is the size that it began with.
	after, prompt string
	working       int
	notes         string
	hasAsked      bool
	// from is what else the message was made from.
	from        recalledFrom
	messages    []engine.Entry
	hasPassages bool
}

type recalledFrom struct {
	room, searched, shown int
	complete, sparing     bool
}

// notes asks the memory plugin, once in a turn. Its answer goes with the passages, since an addition
// to the system prompt would change the start of every prompt.
func (a *assembly) notes(ctx context.Context, budget int) string {
	if !a.recalled.hasAsked && strings.TrimSpace(a.prompt) != "" && budget >= minNoteTokens {
		query := engine.MemoryQuery{Query: a.prompt, TokenBudget: min(budget, maxNoteTokens)}
		found, _ := a.params.Runtime.SearchMemory(ctx, query) // a turn can do without
		a.recalled.notes, a.recalled.hasAsked = found.SystemPromptAddition, true
	}
	return a.recalled.notes
}

// framing counts a message of notes, without its passages.
func framing(notes string) int {
	return tokens.Message(engine.NewMessage(engine.RoleUser, notes+"\n\n"))
}

// recollect returns a message of at most room tokens, with the notes and with passages that the shown entries
// lack. If it is sparing, there are passages only for a prompt that clearly is about those.
func (a *assembly) recollect(notes string, shown []engine.Entry, room int, sparing bool) []engine.Entry {
	archive := &a.archive
	there, searched := archive.placesOf(shown), len(archive.entries)
	for searched > 0 && (there.has(searched-1) || archive.entries[searched-1].text == "") {
		searched--
	}
	c, from := &a.recalled, recalledFrom{room, searched, there.count, a.isComplete(), sparing}
	if c.from == from && from.complete {
		return c.messages
	}
	if !from.complete {
		notes = strings.TrimSpace(notes + "\n\n" + a.incompleteNotice())
	}
	var passages string
	var sources []engine.Source
	size := 0
	if searched > 0 { // or else the model is shown all there is
		if q := archive.read(a.query(sparing), a.asked); !sparing || archive.isAboutOthers(q, there) {
			chosen := archive.choose(q, searched, room-framing(notes), there, a.hasTools)
			passages, size = chosen.quote(room - framing(notes))
			sources = chosen.sources(q)
		}
	}
	c.from, c.messages, c.hasPassages = from, nil, passages != ""
	if text := strings.TrimSpace(notes + "\n\n" + passages); text != "" && framing(notes)+size <= room {
		c.messages = []engine.Entry{{Message: engine.NewMessage(engine.RoleUser, text), Tokens: framing(notes) + size, Sources: sources}}
	}
	return c.messages
}

// query is the prompt, with the one before if it leans on that.
func (a *assembly) query(sparing bool) string {
	if h := a.beforeTurn(); len(h.entries) > 0 && isSlight(a.prompt) && !sparing {
		return a.prompt + "\n" + search.Shorten(h.entries[h.latest].Text())
	}
	return a.prompt
}

// placeSet holds positions in an archive. The zero value is empty.
type placeSet struct {
	held  []bool
	count int
}

func (s placeSet) has(at int) bool { return at < len(s.held) && s.held[at] }

// placesOf finds those of the entries that the archive has. Most follow the one before, which spares a look-up.
func (a *archive) placesOf(entries []engine.Entry) placeSet {
	s, next := placeSet{held: make([]bool, len(a.entries))}, 0
	for i := range entries {
		at, found := next, next < len(a.entries) && a.entries[next].id == entries[i].ID
		if !found {
			at, found = a.places[entries[i].ID]
		}
		if found && !s.held[at] {
			s.held[at], next = true, at+1
			s.count++
		}
	}
	return s
}

// isAboutOthers is true of a question that names a time, asks for an earlier answer, or has a word that
// none of the shown entries has.
func (a *archive) isAboutOthers(q question, shown placeSet) bool {
	return len(q.periods) > 0 || q.ofAnswer || slices.ContainsFunc(q.matches, func(m search.Match) bool {
		return !slices.ContainsFunc(m.Postings, func(p search.Posting) bool { return shown.has(int(a.passages[p.Document].entry)) })
	})
}

// incompleteNotice tells the model that what it is not given may still have been said.
func (s *session) incompleteNotice() string {
	return fmt.Sprintf("[This conversation is still being indexed, and only its first %s could be searched. More may have been said on this.]",
		count(s.archive.indexedEntries(), "message"))
}
