package recall

import (
	"context"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

const (
	// Recalled text is new in each turn, so no cache holds it. It gets at most recalledTokens,
	// or about a sixteenth of a very large budget.
	recalledTokens = 3500
	// Less than minNoteTokens would hold only the notes' heading.
	minNoteTokens, maxNoteTokens = 50, 1000
)

// windowShare is the part of a budget that is for the summary and the recent messages.
// The rest is in whole thousands, so that a worker that takes over a tool loop, and so sees a
// slightly smaller budget, recalls the same passages.
func windowShare(budget int) int {
	return max(budget/10, budget-max(recalledTokens, budget/16/1000*1000))
}

// withRoomForTools leaves a tool loop room to grow in, before the history has to give way.
func withRoomForTools(budget int) int { return budget * 4 / 5 }

// recollection is what was recalled for a turn. It is kept for the turn's later steps.
type recollection struct {
	// after and prompt identify the turn, and budget is that of its first step.
	after, prompt string
	budget        int
	// share and whole are the window's.
	share, whole int
	// summary is the one that the window started with.
	summary string
	// messages hold the notes and the passages, which are of the first searched entries.
	messages []engine.Entry
	searched int
}

// serves is true for a later step of the same turn, whose budget is smaller. In a tool loop it
// may also grow a little, as the host learns how the model counts. The same budget again is
// a question asked anew, which must see the notes as they are now.
func (c recollection) serves(after string, p engine.AssembleParams) bool {
	grown := p.TokenBudget > c.budget && p.TokenBudget <= c.budget+c.budget/8 && len(p.AvailableTools) > 0
	return c.after == after && c.prompt == p.Prompt && (p.TokenBudget < c.budget || grown)
}

func (r *recall) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	s := r.sessions.open(p.SessionID)
	defer r.sessions.close(s)
	switch checked, err := s.hurry(ctx, p.Runtime); {
	case err != nil:
		return engine.AssembleResult{}, err
	case checked:
		defer s.unlock()
	default:
		s = newSession(p.SessionID) // the turn goes on without passages
	}
	p.Prompt = strings.Clone(search.Shorten(p.Prompt)) // it is kept for the turn's later steps
	h := split(p.Messages)
	w, fits := s.again(h, p)
	if !fits {
		w = s.afresh(ctx, h, p)
	}
	messages := slices.Concat(w, s.shown.messages)
	if before, round := h.openRound(w); p.Prompt == "" && len(round) > 0 {
		// The turn may be of late results, which the host can join only to calls that come last.
		messages = slices.Concat(before, s.shown.messages, round)
	}
	messages = messages[transcript.Recent(messages, p.TokenBudget):] // for a budget too small even for excerpts
	return engine.AssembleResult{Messages: messages, EstimatedTokens: engine.TotalTokens(messages)}, nil
}

// again returns the window for a later step, for as long as it can give way to the turn's passages.
func (s *session) again(h history, p engine.AssembleParams) (w []engine.Entry, fits bool) {
	c := &s.shown
	if !c.serves(s.end().cursor, p) {
		return nil, false
	}
	left := p.TokenBudget - engine.TotalTokens(c.messages)
	if w = h.window(c.share, c.whole); engine.TotalTokens(w) > left {
		if c.searched == 0 {
			return nil, false // with nothing recalled, a window that gives way would lose what it leaves out
		}
		c.share, c.whole = left*3/4, p.TokenBudget // by enough for several steps
		w = h.window(c.share, c.whole)
	}
	if summary := h.summaryText(); summary != c.summary {
		// It has been written meanwhile, and has taken messages that the turn may need.
		room := min(usable(left, p)-engine.TotalTokens(w), c.whole-windowShare(c.whole))
		c.summary = summary
		c.add("", s.recall(h, w, p.Prompt, c.searched, room-framing("")))
	}
	return w, engine.TotalTokens(w) <= left
}

// framing counts a message of notes, without its passages.
func framing(notes string) int {
	return tokens.Message(engine.NewMessage(engine.RoleUser, notes+"\n\n"))
}

func (c *recollection) add(notes string, q quotation) {
	if text := strings.TrimSpace(notes + "\n\n" + q.text); text != "" {
		c.messages = append(c.messages, engine.Entry{Message: engine.NewMessage(engine.RoleUser, text), Tokens: framing(notes) + q.tokens})
	}
	if q.text != "" {
		c.searched = q.searched
	}
}

func usable(budget int, p engine.AssembleParams) int {
	if len(p.AvailableTools) > 0 {
		return withRoomForTools(budget)
	}
	return budget
}

// afresh recalls for a new turn, and returns its window.
func (s *session) afresh(ctx context.Context, h history, p engine.AssembleParams) []engine.Entry {
	budget := usable(p.TokenBudget, p)
	notes := searchNotes(ctx, p, min(budget/6, maxNoteTokens))
	room, share := budget-framing(notes), windowShare(budget)
	if len(h.summary) == 0 && h.size() <= room {
		share = h.size()
	}
	w := h.window(share, budget)
	q := s.recall(h, w, p.Prompt, 0, min(room-engine.TotalTokens(w), budget-windowShare(budget)))
	if q.text == "" && share < room && budget < 2*recalledTokens {
		share = room // nothing bears on the prompt, and a prompt this small gains little from a cache
		w = h.window(share, budget)
	}
	s.shown = recollection{after: s.end().cursor, prompt: p.Prompt, budget: p.TokenBudget, share: share, whole: budget, summary: h.summaryText()}
	s.shown.add(notes, q)
	return w
}

// quotation is passages as text. They are of the first searched entries.
type quotation struct {
	text             string
	tokens, searched int
}

// recall quotes passages from what the window lacks, of the entries from start on.
func (s *session) recall(h history, w []engine.Entry, prompt string, start, room int) quotation {
	a := &s.archive
	shown, first := map[int]bool{}, len(a.entries)
	for _, e := range w {
		if at, indexed := a.places[e.ID]; indexed {
			shown[at] = true
		}
	}
	for first > 0 && (shown[first-1] || a.entries[first-1].text == "") {
		first--
	}
	if len(h.entries) > 0 && isSlight(prompt) {
		prompt += "\n" + search.Shorten(h.entries[h.latest].Text())
	}
	text, size := a.choose(prompt, min(start, first), first, room, shown).quote(room)
	return quotation{text, size, first}
}

// searchNotes asks the memory plugin. Its answer goes with the passages, since an addition
// to the system prompt would change the start of every prompt.
func searchNotes(ctx context.Context, p engine.AssembleParams, budget int) string {
	if strings.TrimSpace(p.Prompt) == "" || budget < minNoteTokens {
		return ""
	}
	found, _ := p.Runtime.SearchMemory(ctx, engine.MemoryQuery{Query: p.Prompt, TokenBudget: budget}) // a turn can do without
	return found.SystemPromptAddition
}
