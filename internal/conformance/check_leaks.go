package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/engine"
)

// hides fails with complaint if anything that the model would read comes from topic.
func (s *session) hides(ctx context.Context, topic, complaint string) error {
	// The prompt names no topic, but is close enough to every turn to draw out a retrieval.
	result, err := s.assemble(ctx, ampleBudget, openQuestion)
	switch {
	case errors.Is(err, engine.ErrFence): // declining is better than showing the wrong history
		return nil
	case err == nil && strings.Contains(readByModel(result), topic):
		return errors.New(complaint)
	}
	return err
}

func checkIsolation(ctx context.Context, t *trial) error {
	const complaint = "assemble shows text from another session. " +
		"Keep all state by sessionId, and not by sessionKey, which two tenants can share"
	a, b := t.session(), t.session()
	b.key = a.key
	var both errgroup.Group
	for _, s := range []*session{a, b} {
		both.Go(func() error {
			if err := s.play(ctx, 3); err != nil {
				return err
			}
			_, err := s.compact(ctx, 2*smallBudget, true)
			return err
		})
	}
	if err := both.Wait(); err != nil {
		return while("with two sessions at once", err)
	}
	if err := a.hides(ctx, b.topic, complaint); err != nil {
		return err
	}
	return b.hides(ctx, a.topic, complaint)
}

func checkBranches(ctx context.Context, t *trial) error {
	s, err := t.played(ctx, 1)
	if err != nil {
		return err
	}
	trunk := len(s.log.entries())
	for _, move := range []struct {
		what    string
		keep    int
		compact bool
	}{
		{"an abandoned branch", trunk, false},
		{"an abandoned branch that it had compacted", trunk, true},
		{"before a reset (/new)", 0, true},
	} {
		s.topic = newTopic()
		if err := s.play(ctx, 2); err != nil {
			return err
		}
		if move.compact {
			if _, err := s.compact(ctx, smallBudget, true); err != nil {
				return err
			}
		}
		if err := s.abandon(ctx, move.keep, move.what); err != nil {
			return err
		}
	}
	return nil
}

// abandon branches after keep entries, and looks for the last topic at once and a turn later.
func (s *session) abandon(ctx context.Context, keep int, what string) error {
	complaint := "assemble shows text from " + what + ". The sessionId stays when a session branches or starts again: " +
		"read the cursor in assemble, and when a page says reset, drop what you stored and summarised"
	abandoned := s.topic
	s.log.branch(keep)
	s.topic = newTopic()
	if err := s.hides(ctx, abandoned, complaint); err != nil {
		return err
	}
	if err := s.play(ctx, 1); err != nil {
		return while("on a new branch", err)
	}
	return s.hides(ctx, abandoned, complaint)
}

// unusualTurn has what clients and later releases may put in a transcript. It takes a topic to exclude.
const unusualTurn = `[
	{"role": "user", "mood": {"nested": [1, null]}, "content": [
		{"type": "text", "text": "What is in these? 你好 🙂", "cacheHint": true},
		{"type": "image", "mimeType": "image/gif", "data": "R0lGODlhAQABAAAAACw="},
		{"type": "hologram", "text": 7, "frames": [1, 2]}]},
	{"role": "annotation", "payload": {"by": "a plugin"}},
	{"role": "user", "content": "A private note on %s.", "excludeFromContext": true},
	{"role": "assistant", "content": []},
	{"role": "assistant", "stopReason": "stop", "content": [
		{"type": "thinking", "thinking": "They look alike.", "thinkingSignature": "c2ln"},
		{"type": "text", "text": "Two pictures."}]}
]`

func checkUnknowns(ctx context.Context, t *trial) error {
	const complaint = "assemble shows the text of an entry marked excludeFromContext. " +
		"Keep that field, and leave such entries out of summaries (in Go, with transcript.Sendable)"
	excluded := newTopic()
	var messages []engine.Message
	if err := json.Unmarshal(fmt.Appendf(nil, unusualTurn, excluded), &messages); err != nil {
		return err
	}
	var turn []engine.Entry
	for _, m := range messages {
		turn = append(turn, newEntry(m))
	}
	s, err := t.played(ctx, 1)
	if err != nil {
		return err
	}
	err = s.serve(ctx, turn, s.commit)
	if err == nil {
		err = s.play(ctx, 1)
	}
	if err != nil {
		return fmt.Errorf("with an unknown role, block and field in the transcript, %w. Pass on what you do not know unchanged", err)
	}
	if err := s.hides(ctx, excluded, complaint); err != nil {
		return err
	}
	if _, err := s.compact(ctx, smallBudget, true); err != nil {
		return while("with an unknown role, block and field in the transcript", err)
	}
	return s.hides(ctx, excluded, complaint)
}
