package whatif

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/replay/explain"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Live reruns a log that is still being written. It cannot look ahead, so a call whose
// recorded answer comes later gets a placeholder.
type Live struct {
	index *indexer
	rerun *follower
	ctx   context.Context //nolint:containedctx // it is the life of the rerun's host
	stop  func()
}

// StartLive returns a rerun that lasts until it is closed, or ctx ends.
func StartLive(ctx context.Context, o Options) (*Live, error) {
	l := &Live{index: newIndexer()}
	var err error
	l.ctx, l.rerun, l.stop, err = l.index.startRerun(ctx, o, func(Row) error { return nil })
	return l, err
}

// Observe takes the log's next event, with the session as that has left it. After an error it must be closed.
func (l *Live) Observe(s *projections.Session, e events.Event) error {
	m := replay.Moment{Event: e, Session: s}
	if err := l.index.add(m); err != nil {
		return err
	}
	return l.rerun.observe(l.ctx, m)
}

// Totals returns those of the steps so far.
func (l *Live) Totals() Totals { return l.rerun.sum() }

// Close tells the engine that the rerun's session is deleted.
func (l *Live) Close() { l.stop() }

// Log is what a rerun has written, from which any of its prompts can be had whole.
type Log struct {
	inheritance events.Inheritance
	records     []events.Record
	rows        []Row
}

// fold shows each event to done, until that returns true.
func (l *Log) fold(done func(*projections.Session, events.Event) bool) error {
	s, more := &projections.Session{}, true
	s.Inherit(l.inheritance)
	for _, r := range l.records {
		if err := s.ApplyWhile(r, func(e events.Event) bool {
			more = !done(s, e)
			return more
		}); err != nil || !more {
			return err
		}
	}
	return nil
}

// Step takes a recorded prompt's id, a turn's number for its last step, TURN.STEP, or [explain.Latest].
func (l *Log) Step(name string) (found Row, err error) {
	for _, row := range l.rows {
		if name == explain.Latest || name == row.Prompt || name == strconv.Itoa(row.Turn) || name == fmt.Sprint(row.Turn, ".", row.Step) {
			found = row
		}
	}
	switch {
	case found.Turn == 0:
		return found, turn.Refuse(turn.CodeNotFound, "step", "the rerun has no step %q: give a turn's number, TURN.STEP or a recorded prompt's id", name)
	case found.Refused != "":
		return found, turn.Refuse(turn.CodeNotFound, "step", "the rerun has no prompt for turn %d step %d: %s", found.Turn, found.Step, found.Refused)
	}
	return found, nil
}

// Body returns the request that the rerun made for a step.
func (l *Log) Body(step Row) (body []byte, err error) {
	folded := l.fold(func(s *projections.Session, e events.Event) bool {
		if plan, is := e.Data.(*events.Planned); is && e.ID == step.rerunPrompt {
			body, err = turn.Reproduce(s, plan)
		}
		return e.ID == step.rerunPrompt
	})
	return body, errors.Join(folded, err)
}

// Explain is as for a recorded prompt.
func (l *Log) Explain(ctx context.Context, step Row, q explain.Query) (*explain.Explanation, error) {
	explainer := explain.New(ctx, explain.Target{Prompt: step.rerunPrompt}, q)
	if err := l.fold(explainer.Observe); err != nil {
		return nil, err
	}
	explanation, err := explainer.Result()
	if err == nil && explanation.Basis == explain.OfPrompt {
		explanation.Basis = explain.OfRerun
		if explanation.Answer != "" {
			explanation.Answer = explanation.Verdict()
		}
	}
	return explanation, err
}
