package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

func checkEmptySession(ctx context.Context, t *trial) error {
	s := t.session()
	_, err := s.show(ctx, turnBudget)
	if err == nil {
		_, err = s.compact(ctx, turnBudget, true)
	}
	if err != nil {
		return fmt.Errorf("on a session with no entries, %w. Every session starts so: assemble no messages, and answer compacted: false", err)
	}
	return nil
}

func checkBootstrap(ctx context.Context, t *trial) error {
	s := t.session()
	for range maxPageEntries/entriesPerTurn + 1 {
		s.log.accept(s.nextTurn())
	}
	if err := s.play(ctx, 1); err != nil {
		return while("on a session that another engine began", err)
	}
	return s.showsNothingTwice(ctx, "after a bootstrap and one more turn")
}

func checkCommits(ctx context.Context, t *trial) error {
	if !t.client.Has(protocol.CommitTurn) {
		return skip("it has no commitTurn")
	}
	s := t.session()
	var first engine.CommitTurnParams
	err := s.serve(ctx, s.nextTurn(), func(ctx context.Context, p engine.CommitTurnParams) error {
		first = p
		if err := s.expectCommit(ctx, p, engine.Committed, "the first delivery of a key"); err != nil {
			return err
		}
		return s.expectCommit(ctx, p, engine.Duplicate, "the second delivery of a key")
	})
	if err != nil {
		return err
	}
	const races = 4 // one may miss a narrow gap between a look-up and a write
	for range races {
		if err := s.serve(ctx, s.nextTurn(), s.raceCommit); err != nil {
			return err
		}
	}
	if first.SessionID == s.id() { // a successor need not know its forerunner's keys
		if err := s.expectCommit(ctx, first, engine.Duplicate, fmt.Sprintf("a key that came again %d turns later", races)); err != nil {
			return err
		}
	}
	return s.showsNothingTwice(ctx, "after its commit was delivered again")
}

const commitAdvice = "Look the advancementKey up, and store it with the turn, in one atomic write"

func (s *session) expectCommit(ctx context.Context, p engine.CommitTurnParams, want engine.CommitStatus, delivery string) error {
	got, err := s.commitStatus(ctx, p)
	if err == nil && got != want {
		return fmt.Errorf("commitTurn is not idempotent: it answered %q to %s, and must answer %q. %s", got, delivery, want, commitAdvice)
	}
	return while("on "+delivery, err)
}

// raceCommit delivers a commit twice at once, as when a worker is wrongly taken for dead.
func (s *session) raceCommit(ctx context.Context, p engine.CommitTurnParams) error {
	var statuses [2]engine.CommitStatus
	var deliveries errgroup.Group
	for i := range statuses {
		deliveries.Go(func() (err error) {
			statuses[i], err = s.commitStatus(ctx, p)
			return err
		})
	}
	if err := deliveries.Wait(); err != nil {
		return while("on two deliveries at once", err)
	}
	if statuses[0] == statuses[1] {
		return fmt.Errorf("commitTurn is not atomic: it answered %q to both of two deliveries at once, and exactly one must commit. %s", statuses[0], commitAdvice)
	}
	return nil
}

func checkRedelivery(ctx context.Context, t *trial) error {
	s := t.session()
	s.twice = true
	if err := s.play(ctx, 3); err != nil {
		return err
	}
	if err := s.showsNothingTwice(ctx, "after every call was delivered twice"); err != nil {
		return err
	}
	if _, err := s.compact(ctx, smallBudget, true); err != nil {
		return err
	}
	return s.play(ctx, 1)
}

func (s *session) showsNothingTwice(ctx context.Context, when string) error {
	shown, err := s.show(ctx, ampleBudget)
	if err != nil {
		return while(when, err)
	}
	return s.checkNothingTwice(shown, when)
}

// checkNothingTwice looks for whole entries only: an engine may well quote one that it also shows.
func (s *session) checkNothingTwice(shown []engine.Entry, when string) error {
	// Counting down from the transcript's own number allows for entries that a rewrite made alike.
	left := map[transcript.Fingerprint]int{}
	for _, e := range append(s.log.entries(), s.open...) {
		left[transcript.FingerprintOf(e.Message)]++
	}
	for _, e := range shown {
		fingerprint := transcript.FingerprintOf(e.Message)
		switch n, ours := left[fingerprint]; {
		case !ours:
		case n == 0:
			return fmt.Errorf("assemble shows the entry %.40q twice %s. An entry can arrive again, and by more than one of "+
				"ingest, commitTurn and the cursor: store it once, by its id", e.Text(), when)
		default:
			left[fingerprint]--
		}
	}
	return nil
}

func checkFence(ctx context.Context, t *trial) error {
	s, err := t.played(ctx, 2)
	if err != nil {
		return err
	}
	for range 2 { // a retry must not see what the first attempt left
		shown, err := s.show(ctx, ampleBudget)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(shown, func(e engine.Entry) bool { return e.Text() == openQuestion }) {
			return errors.New("assemble returned the prompt as a message, so the model would see it twice. " +
				"Return only what came before the current turn: the host appends the turn itself")
		}
	}
	return nil
}
