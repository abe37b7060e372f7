package recall

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

const (
	// Recalled text is new in each turn, so no cache holds it. It gets at most recalledTokens,
	// or a sixteenth of a very large budget.
	recalledTokens = 3500
	maxNoteTokens  = 1000
	// maxCatchUp is how long a turn waits for an index. It then goes on with the part there is.
	maxCatchUp = 3 * time.Second
)

// windowShare is the part of a budget that is for the summary and the recent messages.
func windowShare(budget int) int {
	return max(budget/10, budget-max(recalledTokens, budget/16))
}

// withRoomForTools leaves a tool loop room to grow in, before the history has to give way.
func withRoomForTools(budget int) int { return budget * 4 / 5 }

// recollection is what was recalled for a turn. It is kept for the turn's later steps.
type recollection struct {
	// after and prompt identify the turn. Budget is that of its first step, and share its window's.
	after, prompt string
	budget, share int
	// message is empty or holds one entry.
	message []engine.Entry
}

// serves allows for a budget that grows a little, as the host learns how the model counts.
func (c recollection) serves(after string, p engine.AssembleParams) bool {
	return c.budget > 0 && c.after == after && c.prompt == p.Prompt && p.TokenBudget <= c.budget+c.budget/8
}

func (r *recall) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	s := r.sessions.open(p.SessionID)
	defer r.sessions.close(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.hurry(ctx, p.Runtime); err != nil {
		return engine.AssembleResult{}, err
	}
	h := split(p.Messages)
	messages, fits := s.again(h, p)
	if !fits {
		messages = s.afresh(ctx, h, p)
	}
	messages = messages[transcript.Recent(messages, p.TokenBudget):] // for a budget too small even for excerpts
	return engine.AssembleResult{Messages: messages, EstimatedTokens: engine.TotalTokens(messages)}, nil
}

// hurry brings the archive as far as a turn can wait for. The caller holds mu.
func (s *session) hurry(ctx context.Context, rt engine.Runtime) error {
	patience := maxCatchUp
	if deadline, set := ctx.Deadline(); set {
		patience = min(patience, time.Until(deadline)/2)
	}
	for start := time.Now(); ; {
		// Even a partial archive has to have been checked against the transcript.
		if page, err := s.follow(ctx, rt, false); err != nil || !page.More || time.Since(start) > patience {
			return err
		}
	}
}

// again repeats the turn's recalled passages, for as long as the window can give way to them.
func (s *session) again(h history, p engine.AssembleParams) (messages []engine.Entry, fits bool) {
	if !s.shown.serves(s.end().cursor, p) {
		return nil, false
	}
	left := p.TokenBudget - engine.TotalTokens(s.shown.message)
	messages = slices.Concat(h.window(min(s.shown.share, left), usable(s.shown.budget, p)), s.shown.message)
	// With nothing recalled, a window that gives way would lose what it leaves out.
	return messages, engine.TotalTokens(messages) <= p.TokenBudget && (s.shown.share <= left || len(s.shown.message) > 0)
}

func usable(budget int, p engine.AssembleParams) int {
	if len(p.AvailableTools) > 0 {
		return withRoomForTools(budget)
	}
	return budget
}

func (s *session) afresh(ctx context.Context, h history, p engine.AssembleParams) []engine.Entry {
	budget := usable(p.TokenBudget, p)
	notes := searchNotes(ctx, p, min(budget/6, maxNoteTokens))
	room := budget - tokens.Message(engine.NewMessage(engine.RoleUser, notes+"\n\n"))
	share := windowShare(budget)
	if len(h.summary) == 0 && h.size() <= room {
		share = h.size()
	}
	w := h.window(share, budget)
	passages, size := s.recall(h, w, p.Prompt, min(room-engine.TotalTokens(w), budget-windowShare(budget)))
	if spare := room - size; size == 0 && share < spare && budget < 2*recalledTokens {
		share = spare // nothing bears on the prompt, and a prompt this small gains little from a cache
		w = h.window(share, budget)
	}
	s.shown = recollection{after: s.end().cursor, prompt: p.Prompt, budget: p.TokenBudget, share: share}
	if text := strings.TrimSpace(notes + "\n\n" + passages); text != "" {
		s.shown.message = []engine.Entry{{Message: engine.NewMessage(engine.RoleUser, text), Tokens: budget - room + size}}
	}
	return slices.Concat(w, s.shown.message)
}

// recall quotes passages from what the window lacks.
func (s *session) recall(h history, w []engine.Entry, prompt string, room int) (text string, size int) {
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
		prompt += "\n" + h.entries[h.latest].Text()
	}
	return a.choose(prompt, first, room, shown).quote(room)
}

// searchNotes asks the memory plugin. Its answer goes with the passages, since an addition
// to the system prompt would change the start of every prompt.
func searchNotes(ctx context.Context, p engine.AssembleParams, budget int) string {
	if strings.TrimSpace(p.Prompt) == "" || budget < leastTokens {
		return ""
	}
	found, _ := p.Runtime.SearchMemory(ctx, engine.MemoryQuery{Query: shorten(p.Prompt), TokenBudget: budget}) // a turn can do without
	return found.SystemPromptAddition
}
