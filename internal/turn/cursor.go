package turn

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/projections"
)

// A page of the transcript ends at either bound.
const (
	maxPageEntries = 1000
	maxPageBytes   = 256 << 10
)

// Cursor returns the place after the transcript's first n entries. Engines store
// cursors, so this form, "1.<rewrites so far>.<last entry's id>", must stay readable.
func Cursor(s *projections.Session, n int) string {
	last := ""
	if n > 0 {
		last = s.Path[n-1].ID
	}
	return fmt.Sprintf("1.%d.%s", len(s.Rewrites), last)
}

// follow returns how many entries come before a cursor, and false if any of them has
// been rewritten or left behind since it was made.
func follow(s *projections.Session, cursor string) (n int, current bool) {
	count, id, _ := strings.Cut(strings.TrimPrefix(cursor, "1."), ".")
	rewrites, err := strconv.Atoi(count)
	if cursor == "" || err == nil && id == "" {
		return 0, true
	}
	last := s.Node(id)
	if err != nil || rewrites < 0 || rewrites > len(s.Rewrites) || !s.OnPath(last) ||
		slices.ContainsFunc(s.Rewrites[rewrites:], func(first int) bool { return first <= last.Position }) {
		return 0, false
	}
	return last.Position + 1, true
}

// ReadPage reads from the transcript's first fence entries.
func ReadPage(s *projections.Session, fence int, req engine.ReadRequest) (engine.Page, error) {
	start, current := follow(s, req.Cursor)
	if err := s.Reaches(start - 1); err != nil {
		return engine.Page{}, err
	}
	limit := min(fence, len(s.Path))
	if req.Limit < 1 || req.Limit > maxPageEntries {
		req.Limit = maxPageEntries
	}
	end := start
	for room := maxPageBytes; end < min(limit, start+req.Limit) && room > 0; end++ {
		room -= s.Path[end].Size()
	}
	page := engine.Page{Entries: projections.Entries(s.Path[start:end]), Cursor: Cursor(s, end), More: end < limit, Reset: !current}
	if summary, covers := s.Summary(); req.WithSummary && !page.More && summary != nil {
		page.Summary = &engine.Compaction{Summary: summary.Summary, TokensAfter: engine.TotalTokens(s.Context)}
		if covers < len(s.Path) {
			firstKept := s.Node(s.Path[covers].ID)
			if firstKept == nil {
				return engine.Page{}, projections.ErrTrimmed
			}
			page.Summary.FirstKeptEntryID = firstKept.ID
		}
	}
	return page, nil
}
