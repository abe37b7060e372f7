package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

// HistoryMode is what a client says about the messages it sends.
type HistoryMode string

const (
	// HistoryAuto finds out by comparing them with the transcript.
	HistoryAuto HistoryMode = ""
	// HistoryDelta makes all of them new.
	HistoryDelta HistoryMode = "delta"
	// HistoryFull makes them the whole history.
	HistoryFull HistoryMode = "full"
)

// alignment says how a request fits a transcript: the messages from index from
// on are new, and follow the transcript's first keep entries.
type alignment struct{ keep, from int }

// align compares by position, never by looking a message up by its content:
// conversations repeat themselves.
func align(stored []transcript.Fingerprint, messages []engine.Message, mode HistoryMode) (alignment, error) {
	// Only what ends with an assistant message can be history. A user or tool
	// message after that is new even if it was sent before: that is a regenerate.
	end := len(messages)
	for end > 0 && messages[end-1].Role != engine.RoleAssistant {
		end--
	}
	if mode == HistoryDelta || len(stored) == 0 || end == 0 && mode != HistoryFull {
		return alignment{keep: len(stored)}, nil
	}
	history := fingerprints(messages[:end])
	if mode != HistoryFull && hasSuffix(stored, history) {
		return alignment{keep: len(stored), from: end}, nil
	}
	common := 0
	for common < min(len(stored), end) && stored[common] == history[common] {
		common++
	}
	if common > 0 || mode == HistoryFull {
		return alignment{keep: common, from: common}, nil
	}
	if keep := endOfLast(stored, history); keep > 0 {
		return alignment{keep: keep, from: end}, nil
	}
	return alignment{}, Refuse(CodeHistoryMismatch, "messages",
		"the messages match no part of this session's %d stored messages. Send only the new messages; "+
			"or set X-Session-History: delta to append all of these; or X-Session-History: full to make them "+
			"the whole history, on a new branch; or use another session key", len(stored))
}

func fingerprints(messages []engine.Message) []transcript.Fingerprint {
	prints := make([]transcript.Fingerprint, len(messages))
	for i, m := range messages {
		prints[i] = transcript.FingerprintOf(m)
	}
	return prints
}

func hasSuffix[T comparable](list, suffix []T) bool {
	return len(suffix) <= len(list) && slices.Equal(list[len(list)-len(suffix):], suffix)
}

// endOfLast returns where the last occurrence of pattern in list ends, or 0. It
// is Knuth-Morris-Pratt, since both can be 100,000 near-identical messages.
func endOfLast[T comparable](list, pattern []T) (end int) {
	border := make([]int, len(pattern))
	advance := func(matched int, next T) int {
		for matched == len(pattern) || matched > 0 && pattern[matched] != next {
			matched = border[matched-1]
		}
		if pattern[matched] == next {
			matched++
		}
		return matched
	}
	for i := 1; i < len(pattern); i++ {
		border[i] = advance(border[i-1], pattern[i])
	}
	matched := 0
	for i, next := range list {
		if matched = advance(matched, next); matched == len(pattern) {
			end = i + 1
		}
	}
	return end
}
