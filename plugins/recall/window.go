package recall

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

// roundsLeftOut stands for the middle of a turn.
const roundsLeftOut = "[Earlier steps of this turn were left out here to fit the model's limits.]"

// history is a call's context, in its parts.
type history struct {
	// summary is empty or holds one entry. Entries are the rest, which a model can be sent.
	// All is the two together, and valid says that it needs no repair.
	summary, entries, all []engine.Entry
	valid                 bool
	// open is the index at which the open turn starts, and turnPlaces holds the place of each
	// entry in that turn, which may have had others that are not sent.
	open       int
	turnPlaces []int
	// latest is the index at which the latest turn before that starts.
	latest int
}

// split takes messages of which the last few are the open turn's. They are borrowed: nothing here may change them.
func split(messages []engine.Entry, inTurn int) (h history) {
	h.all = messages
	h.valid = transcript.Validate(messages) == nil
	if !h.valid {
		h.all = slices.DeleteFunc(slices.Clone(messages), func(e engine.Entry) bool { return !transcript.Sendable(e.Message) })
	}
	h.entries = h.all
	if len(h.all) > 0 && h.all[0].Role == engine.RoleCompactionSummary {
		h.summary, h.entries, messages = h.all[:1:1], h.all[1:], messages[1:]
	}
	for i, e := range messages[len(messages)-min(max(0, inTurn), len(messages)):] {
		if transcript.Sendable(e.Message) {
			h.turnPlaces = append(h.turnPlaces, i)
		}
	}
	h.open = len(h.entries) - len(h.turnPlaces)
	for h.latest = max(0, h.open-1); h.latest > 0 && h.entries[h.latest].Role != engine.RoleUser; {
		h.latest--
	}
	return h
}

func (h history) beforeTurn() history {
	if h.open == len(h.entries) {
		return h
	}
	all := slices.Clip(h.all[:len(h.summary)+h.open])
	return history{summary: h.summary, entries: all[len(h.summary):], all: all, open: h.open, latest: h.latest}
}

func (h history) size() int { return engine.TotalTokens(h.all) }

// openRound parts a window before its last tool round, if that still waits for results. The
// round comes without their stand-ins.
func (h history) openRound(w []engine.Entry) (before, round []engine.Entry) {
	last := h.entries[lastRound(h.entries):]
	if len(last) == 0 {
		return w, nil
	}
	start, calls := lastRound(w), len(last[0].ToolCalls())
	if calls < len(last) || len(w)-start != 1+calls {
		return w, nil
	}
	return w[:start], w[start : start+len(last)]
}

// lastRound returns the index of the last entry that is no tool result, or 0.
func lastRound(entries []engine.Entry) int {
	i := max(0, len(entries)-1)
	for i > 0 && entries[i].Role == engine.RoleToolResult {
		i--
	}
	return i
}

// window returns what comes before the recalled passages: about share tokens of the history,
// out of a whole budget. The summary, what is pinned and the latest turn can take it past its
// share. It is repaired as the host would, so that the stand-ins are counted.
func (h history) window(share, budget int) []engine.Entry {
	messages := h.all
	if h.size() > share {
		messages = h.narrow(share, budget)
	} else if h.valid {
		return messages
	}
	messages, _ = transcript.Repair(messages, tokens.Message)
	return messages
}

func (h history) narrow(share, budget int) []engine.Entry {
	messages := h.briefSummary(max(budget/6, share/3))
	share -= engine.TotalTokens(messages)
	// All pins are allowed for, since the window's start is not known yet.
	share -= engine.TotalTokens(pinned(h.entries[:h.latest], budget/3))
	start := min(h.latest, h.stepTo(share))
	messages = slices.Concat(messages, pinned(h.entries[:start], budget/3))
	recent := h.entries[start:]
	if room := max(share, budget/4); engine.TotalTokens(recent) > room {
		recent = excerpt(recent, room, budget)
	}
	return append(messages, recent...)
}

// pinned returns the pinned entries that fit into room.
func pinned(entries []engine.Entry, room int) (pins []engine.Entry) {
	for i := range entries {
		if e := &entries[i]; e.Pinned && e.Tokens <= room {
			pins, room = append(pins, *e), room-e.Tokens
		}
	}
	return pins
}

// stepTo returns an index from which the entries fit into room. It moves on a quarter of the
// room at a time, so that the prompts between two moves extend each other.
func (h history) stepTo(room int) int {
	step, excess := max(1, room/4), engine.TotalTokens(h.entries)-room
	excess = (excess + step - 1) / step * step
	for i := range h.entries {
		e := &h.entries[i]
		if excess <= 0 && e.Role == engine.RoleUser {
			return i
		}
		excess -= e.Tokens
	}
	return len(h.entries)
}

// briefSummary cuts a summary that was written for a larger budget, and leaves out one
// that would be no more than a scrap.
func (h history) briefSummary(room int) []engine.Entry {
	if size := engine.TotalTokens(h.summary); size <= room {
		return h.summary
	} else if size > 4*room || room < 2*minLayerTokens {
		return nil
	}
	return []engine.Entry{transcript.Excerpt(h.summary[0], room, tokens.Message)}
}

// excerpt keeps of a turn its request, its last round, and the rounds before that which fit
// whole. It shares room among them.
func excerpt(turn []engine.Entry, room, budget int) []engine.Entry {
	last := len(turn) - 1
	for last > 1 && turn[last].Role != engine.RoleAssistant {
		last--
	}
	kept, marker := turn[:1], tokens.Entry(engine.NewMessage(engine.RoleUser, roundsLeftOut))
	if last = max(1, last); last > 1 {
		spare := room - min(turn[0].Tokens, room/2) - marker.Tokens
		if last = min(last, 1+transcript.Recent(turn[1:], spare)); last > 1 && spare > 2*marker.Tokens {
			kept = []engine.Entry{turn[0], marker}
		}
	}
	kept = slices.Concat(kept, turn[last:])
	switch {
	case leastTokensOf(turn[:1]) > budget:
		return []engine.Entry{marker}
	case leastTokensOf(kept) > budget:
		kept = []engine.Entry{turn[0], marker}
	}
	smallestFirst := make([]*engine.Entry, len(kept))
	for i := range kept {
		smallestFirst[i] = &kept[i]
	}
	slices.SortStableFunc(smallestFirst, func(a, b *engine.Entry) int { return a.Tokens - b.Tokens })
	for i, e := range smallestFirst {
		*e = transcript.Excerpt(*e, room/(len(kept)-i), tokens.Message)
		room -= e.Tokens
	}
	return kept
}

// leastTokensOf is below what excerpts of entries take, since those keep each message and call, with
// its names and ids. It counts no text, so a round that cannot fit costs little to leave out.
func leastTokensOf(entries []engine.Entry) (least int) {
	const markup, bytesPerToken = 5, 8
	for i := range entries {
		e := &entries[i]
		least += markup + (len(e.Name)+len(e.ToolName)+len(e.ToolCallID))/bytesPerToken
		for _, b := range e.Content {
			if isCall(b) {
				least += markup + (len(b.ID)+len(b.Name))/bytesPerToken
			}
		}
	}
	return least
}
