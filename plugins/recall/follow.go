package recall

import (
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
)

// maxMarks bounds the cursors that a session keeps. Old ones are thinned out.
const maxMarks = 64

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

// follow reads one page of what the archive lacks. The caller holds mu.
func (s *session) follow(ctx context.Context, rt engine.Runtime, withSummary bool) (engine.Page, error) {
	defer func() { s.bytes.Store(int64(s.archive.size())) }()
	page, err := rt.ReadTranscript(ctx, engine.ReadRequest{Cursor: s.end().cursor, WithSummary: withSummary})
	if err != nil {
		return page, err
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

// catchUp reads to the transcript's end, and then calls look with the summary in force, if
// any. It lets go of mu between pages, so that a turn does not wait for all of a long read.
func (s *session) catchUp(ctx context.Context, rt engine.Runtime, look func(*engine.Compaction)) error {
	step := func() (more bool, err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		page, err := s.follow(ctx, rt, true)
		if err == nil && !page.More {
			look(page.Summary)
		}
		return page.More, err
	}
	for {
		if more, err := step(); err != nil || !more {
			return err
		}
	}
}
