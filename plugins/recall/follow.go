package recall

import (
	"context"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// maxMarks bounds the cursors that a session keeps. Old ones are thinned out.
const maxMarks = 64

// maxCatchUp is how long a turn waits for an index. It then goes on with the part there is, and says so.
const maxCatchUp = 3 * time.Second

// mark is a cursor, with the number of entries before it.
type mark struct {
	cursor  string
	entries int
}

func (s *session) end() (last mark) {
	if len(s.marks) > 0 {
		last = s.marks[len(s.marks)-1]
	}
	return last
}

func (s *session) isComplete() bool { return s.caughtUp && s.archive.indexed() }

// follow reads one page of what the archive lacks. The caller holds the lock.
func (s *session) follow(ctx context.Context, rt engine.Runtime, withSummary bool) (engine.Page, error) {
	page, err := rt.ReadTranscript(ctx, engine.ReadRequest{Cursor: s.end().cursor, WithSummary: withSummary})
	if err != nil {
		return page, err
	}
	s.caughtUp = !page.More && !page.Reset
	if len(page.Entries) > 0 {
		s.turn = archive{} // it has joined the transcript, or been left
	}
	if page.Reset {
		return engine.Page{More: true}, s.backUp(ctx, rt)
	}
	for _, e := range page.Entries {
		s.archive.add(e)
	}
	if len(page.Entries) > 0 {
		s.marks = append(thin(s.marks), mark{page.Cursor, len(s.archive.entries)})
	}
	return page, nil
}

// index takes one step of indexing. Sessions with a backlog take turns at that, so that many large
// messages at once leave a processor for ordinary turns. The caller holds the lock.
func (s *session) index(ctx context.Context) error {
	if len(s.archive.passages)-s.archive.words.Len() > indexBatch {
		if err := s.backlogs.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.backlogs.Release(1)
	}
	s.archive.index()
	return nil
}

// backUp goes to a recent mark that still holds, so that a regenerate does not cost the whole index.
func (s *session) backUp(ctx context.Context, rt engine.Runtime) error {
	defer func() { s.archive.truncate(s.end().entries) }()
	for stride := 1; ; stride *= 2 {
		if s.marks = s.marks[:max(0, len(s.marks)-stride)]; len(s.marks) == 0 {
			s.archive = archive{}
			return nil
		}
		if page, err := rt.ReadTranscript(ctx, engine.ReadRequest{Cursor: s.end().cursor, Limit: 1}); err != nil || !page.Reset {
			return err
		}
	}
}

// thin drops the mark that is nearest to the one before, for its distance from the end.
func thin(marks []mark) []mark {
	if len(marks) < maxMarks {
		return marks
	}
	end := marks[len(marks)-1].entries
	spacing := func(i int) float64 {
		return float64(marks[i+1].entries-marks[i-1].entries) / float64(end-marks[i].entries)
	}
	nearest := 1
	for i := 2; i < len(marks)-1; i++ {
		if spacing(i) < spacing(nearest) {
			nearest = i
		}
	}
	return slices.Delete(marks, nearest, nearest+1)
}

// catchUp reads and indexes to the transcript's end, and then calls look with the summary in force,
// if any. It lets go of the lock after each small step, so that a turn does not wait for all of them.
func (s *session) catchUp(ctx context.Context, rt engine.Runtime, look func(*engine.Compaction)) error {
	step := func() (more bool, err error) {
		if err := s.lock(ctx); err != nil {
			return false, err
		}
		defer s.unlock()
		if !s.archive.indexed() {
			return true, s.index(ctx)
		}
		page, err := s.follow(ctx, rt, true)
		if err == nil && !page.More {
			err = s.index(ctx)
		}
		if err != nil || page.More || !s.archive.indexed() {
			return true, err
		}
		look(page.Summary)
		return false, nil
	}
	for {
		if more, err := step(); err != nil || !more {
			return err
		}
	}
}

// hurry locks the session, and brings its archive as far as a turn can wait for. It is false,
// with the session unlocked, if the archive could not even be checked against the transcript.
func (s *session) hurry(ctx context.Context, rt engine.Runtime) (checked bool, err error) {
	waiting, cancel := halfOfTimeLeft(ctx)
	defer cancel()
	if s.lock(waiting) != nil {
		return false, ctx.Err()
	}
	start := time.Now()
	patient := func() bool { return waiting.Err() == nil && time.Since(start) < maxCatchUp }
	for {
		page, err := s.follow(waiting, rt, false)
		if err != nil && (waiting.Err() == nil || ctx.Err() != nil) {
			s.unlock()
			return false, err
		}
		if err != nil && (!checked || page.More) { // the first read or a backing up was cut short
			s.unlock()
			return false, nil
		}
		// Reading comes before indexing: it is much quicker, and handles need only that.
		checked = true
		if !page.More || !patient() {
			break
		}
	}
	for more := true; more; {
		more = s.index(waiting) == nil && !s.archive.indexed() && patient()
	}
	return true, nil
}

func halfOfTimeLeft(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, set := ctx.Deadline(); set {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}
