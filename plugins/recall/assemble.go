package recall

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

const (
	// Recalled text is new in each turn, so no cache holds it. It gets at most recalledTokens,
	// or about a sixteenth of a very large budget.
	recalledTokens = 3500
	// In less than minFoldTokens a digest would crowd out the recent messages.
	minFoldTokens = 1500
)

// windowShare is the part of a budget that is for the summary and the recent messages.
// The rest is in whole thousands, so that a budget which varies a little recalls the same passages.
func windowShare(budget int) int {
	return max(budget/10, budget-max(recalledTokens, budget/16/1000*1000))
}

// withRoomForTools leaves a tool loop room to grow in, before a history of prose has to give way.
func withRoomForTools(budget int) int { return budget * 4 / 5 }

// foldShare is the part of a working size that is for a folded history. An agent can search for
// itself, so little is set aside for passages.
func foldShare(working int) int { return working - min(working/16, recalledTokens) }

// isToolHeavy says whether a history of that size is folded, and not summarised.
func isToolHeavy(toolTokens, allTokens int) bool { return toolTokens > 0 && 3*toolTokens >= allTokens }

// assembly is the work of one call to Assemble.
type assembly struct {
	*session
	history
	params engine.AssembleParams
	// working is the size to keep under. Unlike the budget, it is the same from step to step.
	working  int
	hasTools bool
	// prompt is the text that began the turn, and asked is when.
	prompt string
	asked  time.Time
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
		s = r.sessions.blank(p.SessionID)
	}
	a := assembly{session: s, history: split(p.Messages, p.OpenTurnMessageCount), params: p, hasTools: len(p.AvailableTools) > 0}
	a.begin()
	if !s.isComplete() {
		r.logger.Warn("recall's index is not ready, so this prompt was made with a part of it", "session", p.SessionID, "indexed", s.archive.indexedEntries())
	}
	shape := a.windowed
	if a.folds() {
		shape = a.folded
	}
	messages := a.place(shape(ctx))
	if engine.TotalTokens(messages) > p.TokenBudget { // a budget too small even for excerpts
		messages = messages[transcript.Recent(messages, p.TokenBudget):]
	}
	return engine.AssembleResult{Messages: messages, EstimatedTokens: engine.TotalTokens(messages)}, nil
}

// begin finds the turn's prompt and working size, and forgets what was recalled for another turn.
func (a *assembly) begin() {
	p, isLater := a.params, a.open < len(a.entries)
	a.prompt, a.asked, a.working = p.Prompt, time.Now(), cmp.Or(p.WorkingTokens, p.TokenBudget)
	if isLater {
		a.prompt = "" // the host's may be one that the user added during the tool loop
	}
	for i := a.open; i < len(a.entries) && a.entries[i].Role != engine.RoleAssistant; i++ {
		if e := &a.entries[i]; e.Role == engine.RoleUser {
			a.prompt, a.asked = e.Text(), time.UnixMilli(cmp.Or(e.Timestamp, a.asked.UnixMilli()))
		}
	}
	a.prompt = search.Shorten(a.prompt)
	last := a.recalled
	isSame := last.after == a.end().cursor && last.prompt == a.prompt
	// A host that runs its own tool loop names no working size, and asks again with a smaller budget.
	if isSame && p.WorkingTokens == 0 && a.hasTools && p.TokenBudget < last.working {
		a.working, isLater = last.working, true
	}
	if !isSame || !isLater {
		a.recalled = recollection{after: a.end().cursor, prompt: strings.Clone(a.prompt), working: a.working}
	}
	if p.WorkingTokens > 0 || a.working >= 2*recalledTokens { // a smaller budget is mostly passages, and no reason to summarise
		a.hostsSize.Store(int64(a.working))
	}
}

// folds is true for tool-heavy history, and for an open turn too long to be shown whole.
func (a *assembly) folds() bool {
	turn, tools := engine.TotalTokens(a.entries[a.open:]), 0
	for i := range a.entries {
		if isToolWork(&a.entries[i].Message) {
			tools += a.entries[i].Tokens
		}
	}
	switch heavy := isToolHeavy(tools, engine.TotalTokens(a.entries)); {
	case turn > min(a.working/3, a.params.TokenBudget*3/4):
		return true
	case a.hasTools:
		return heavy && a.working >= minFoldTokens
	default:
		return heavy && windowShare(a.working) >= minFoldTokens && a.size() > min(a.working, a.params.TokenBudget)
	}
}

func isToolWork(m *engine.Message) bool {
	for i := range m.Content {
		if m.Content[i].Type == engine.BlockToolCall {
			return true
		}
	}
	return m.Role == engine.RoleToolResult
}

// folded returns the history with its older part folded, and what is recalled beside that.
func (a *assembly) folded(ctx context.Context) (messages, recalled []engine.Entry) {
	working := a.working
	if a.params.WorkingTokens == 0 {
		working = roundDown(working)
	}
	share := foldShare(working)
	if !a.hasTools && a.open == len(a.entries) {
		share = windowShare(working)
	}
	room := min(working-share, a.params.TokenBudget/2)
	summary := a.briefSummary(min(share/6, a.params.TokenBudget/4))
	share -= engine.TotalTokens(summary)

	f := folder{schedule: newSchedule(a.history, share), handleOf: a.handleOf, withTools: a.hasTools && a.caughtUp}
	most := a.params.TokenBudget - room
	for budget := most - engine.TotalTokens(summary); ; {
		f.fold = f.current(share, budget)
		messages = a.all
		if digest := a.digestOf(f); f.cut > 0 || len(a.summary) > 0 {
			messages = slices.Concat(summary, digest.messages(a.entries), a.entries[f.cut:])
		}
		messages, _ = transcript.Repair(messages, tokens.Message)
		if engine.TotalTokens(messages) <= most || budget <= 0 {
			break
		}
		budget = min(budget, f.sizeWith(f.fold, len(a.entries))) / 2 // the stand-ins for missing results have taken the room
	}
	return messages, a.recollect(a.notes(ctx, room/2), messages, room, a.hasTools)
}

// digestOf writes a digest only at the first step that needs it.
func (s *session) digestOf(f folder) digest {
	if f.cut == 0 {
		s.digest = digest{}
	} else if key := f.key(); key != s.digest.key {
		s.digest = digest{f.write(), key}
	}
	return s.digest
}

// roundDown keeps the first four bits of a size, so that a budget which varies a little leads to the same folds.
func roundDown(size int) int {
	dropped := max(0, bits.Len(uint(size))-4)
	return size >> dropped << dropped
}

// handleOf takes an index of the history's entries.
func (a *assembly) handleOf(i int) handle {
	if i >= a.open && a.caughtUp {
		return handle(1 + len(a.archive.entries) + a.turnPlaces[i-a.open])
	}
	if at, known := a.archive.places[a.entries[i].ID]; known {
		return handle(1 + at)
	}
	return 0
}

// windowed returns the recent part of a history of prose with all of the open turn, and what is recalled beside that.
func (a *assembly) windowed(ctx context.Context) (messages, recalled []engine.Entry) {
	h, turn := a.beforeTurn(), a.entries[a.open:]
	budget := min(a.working, a.params.TokenBudget)
	if a.hasTools {
		budget = withRoomForTools(a.working)
	}
	left := a.params.TokenBudget - engine.TotalTokens(turn)
	for left < budget-windowShare(budget) { // the passages alone would not fit
		budget = budget * 3 / 4
	}
	notes := a.notes(ctx, budget/6)
	room, share := budget-framing(notes), windowShare(budget)
	if len(h.summary) == 0 && h.size() <= min(room, left-framing(notes)) {
		share = h.size()
	}
	w := h.window(share, budget)
	recalled = a.recollect(notes, w, min(budget-engine.TotalTokens(w), budget-windowShare(budget)+framing(notes)), false)
	if !a.recalled.hasPassages && share < room && budget < 2*recalledTokens {
		share = room // nothing bears on the prompt, and a prompt this small gains little from a cache
		w = h.window(share, budget)
	}
	// A long turn takes from the window, by enough for several steps.
	for left -= engine.TotalTokens(recalled); engine.TotalTokens(w) > left && share > 0; {
		share, budget = share*3/4, budget*3/4
		w = h.window(share, budget)
	}
	if len(turn) > 0 && turn[0].Role == engine.RoleToolResult {
		w = slices.Concat(h.openRound(w))
	}
	if len(turn) == 0 {
		return w, recalled
	}
	return slices.Concat(w, turn), recalled
}

// place puts what was recalled just before the current turn, where it stays during a tool loop.
func (a *assembly) place(messages, recalled []engine.Entry) []engine.Entry {
	if a.open == len(a.entries) && a.params.Prompt == "" {
		// The turn may be of late results, which the host can join only to calls that come last.
		before, round := a.openRound(messages)
		return slices.Concat(before, recalled, round)
	}
	if len(recalled) == 0 {
		return messages
	}
	at := len(messages)
	if a.open < len(a.entries) {
		first := slices.IndexFunc(messages, func(e engine.Entry) bool { return e.ID == a.entries[a.open].ID })
		at = lastRound(messages[:first+1])
	}
	return slices.Concat(messages[:at], recalled, messages[at:])
}
