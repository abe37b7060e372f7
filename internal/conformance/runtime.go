package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

// maxPageEntries is small, so that an engine that reads only one page is found out.
const maxPageEntries = 16

var errReadOnly = errors.New("the runtime of assemble and callTool cannot change the session: do that in compact or maintain")

// runtime is the [engine.Runtime] of one call.
type runtime struct {
	log *sessionLog
	// base is the log's generation when the call was made.
	base     int
	readOnly bool
	ended    atomic.Bool
	// beforeComplete, if set, can hold a model call up.
	beforeComplete func(context.Context)
}

func (l *sessionLog) lend() *runtime {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &runtime{log: l, base: l.generation}
}

// ClaimTurn implements [engine.Claimer].
func (r *runtime) ClaimTurn(_ context.Context, req engine.ClaimRequest) (engine.CommitTurnResult, error) {
	if _, claimed := r.log.claimed.LoadOrStore(req.AdvancementKey, true); claimed {
		return engine.CommitTurnResult{Status: engine.Duplicate}, r.mayRead()
	}
	return engine.CommitTurnResult{Status: engine.Committed}, r.mayRead()
}

// Later implements [engine.Deferrer].
func (r *runtime) Later(context.Context) (engine.Runtime, error) {
	later := r.log.lend()
	later.readOnly = true
	return later, r.mayRead()
}

func (r *runtime) mayRead() error {
	if r.ended.Load() {
		return engine.ErrLeaseEnded
	}
	return nil
}

func (r *runtime) mayWrite() error {
	if r.readOnly {
		return errReadOnly
	}
	return r.mayRead()
}

const cursorFormat = "g%d-p%d"

func parseCursor(cursor string) (generation, position int, ok bool) {
	_, err := fmt.Sscanf(cursor, cursorFormat, &generation, &position)
	return generation, position, err == nil && position >= 0
}

func (r *runtime) ReadTranscript(_ context.Context, req engine.ReadRequest) (engine.Page, error) {
	if err := r.mayRead(); err != nil {
		return engine.Page{}, err
	}
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	var page engine.Page
	generation, from, ok := parseCursor(req.Cursor)
	if !ok || generation != l.generation || from > len(l.path) {
		from, page.Reset = 0, req.Cursor != ""
	}
	limit := maxPageEntries
	if req.Limit > 0 {
		limit = min(limit, req.Limit)
	}
	to := min(from+limit, len(l.path))
	page.Entries = append([]engine.Entry{}, l.path[from:to]...)
	for i := range page.Entries { // with no bus between, the engine would share the log's blocks
		page.Entries[i].Content = slices.Clone(page.Entries[i].Content)
	}
	page.Cursor, page.More = fmt.Sprintf(cursorFormat, l.generation, to), to < len(l.path)
	if req.WithSummary && !page.More && l.kept > 0 {
		page.Summary = &engine.Compaction{Summary: l.summary.Summary, TokensAfter: l.summary.Tokens + engine.TotalTokens(l.path[l.kept:])}
		if l.kept < len(l.path) {
			page.Summary.FirstKeptEntryID = l.path[l.kept].ID
		}
	}
	return page, nil
}

func (r *runtime) RewriteTranscriptEntries(_ context.Context, req engine.RewriteRequest) (engine.MaintainResult, error) {
	if err := r.mayWrite(); err != nil {
		return engine.MaintainResult{}, err
	}
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s", engine.ErrRewriteRefused, fmt.Sprintf(format, args...))
	}
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	base, ok := r.base, true
	if req.Base != "" {
		base, _, ok = parseCursor(req.Base)
	}
	if !ok || base != l.generation {
		return engine.MaintainResult{}, refuse("the transcript has changed since its base")
	}
	var result engine.MaintainResult
	path := slices.Clone(l.path)
	for _, next := range req.Replacements {
		i := l.index(next.EntryID) // the open turn is not on the path
		switch {
		case i < 0:
			return engine.MaintainResult{}, refuse("the entry %.80q is unknown, or of the open turn", next.EntryID)
		case !slices.Equal(pairing(path[i].Message), pairing(next.Message)):
			return engine.MaintainResult{}, refuse("the replacement of %q must keep its role and its tool call ids", next.EntryID)
		case !path[i].Equal(next.Message):
			result.RewrittenEntries++
			result.BytesFreed += max(0, path[i].Size()-next.Message.Size())
			next.Message.Content = slices.Clone(next.Message.Content)
			path[i] = newEntry(next.Message)
		}
	}
	if result.Changed = result.RewrittenEntries > 0; result.Changed {
		l.path = path
		l.generation++
	}
	return result, nil
}

// pairing is what a replacement has to keep.
func pairing(m engine.Message) []string {
	parts := []string{string(m.Role), m.ToolCallID}
	for _, call := range m.ToolCalls() {
		parts = append(parts, call.ID)
	}
	return parts
}

// DelegateCompaction keeps the entries that fit half the budget, and summarises the rest.
func (r *runtime) DelegateCompaction(_ context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	if err := r.mayWrite(); err != nil {
		return engine.CompactResult{}, err
	}
	entries := r.log.context().Entries
	before := engine.TotalTokens(entries)
	if p.Written != nil {
		return r.record(*p.Written, before)
	}
	if !p.Force && before <= p.TokenBudget {
		return engine.CompactResult{OK: true, Reason: "the history fits"}, nil
	}
	room := before
	if p.TokenBudget > 0 {
		room = min(room, p.TokenBudget)
	}
	cut := transcript.Recent(entries, room/2)
	if cut == 0 || cut == 1 && entries[0].Role == engine.RoleCompactionSummary {
		return engine.CompactResult{OK: true, Reason: "there is nothing to summarise"}, nil
	}
	c := engine.Compaction{Summary: summarise(quote(entries[:cut]))}
	if cut < len(entries) {
		c.FirstKeptEntryID = entries[cut].ID
	}
	return r.record(c, before)
}

func (r *runtime) record(c engine.Compaction, tokensBefore int) (engine.CompactResult, error) {
	if err := r.log.record(c); err != nil {
		return engine.CompactResult{}, err
	}
	c.TokensBefore, c.TokensAfter = tokensBefore, engine.TotalTokens(r.log.context().Entries)
	return engine.CompactResult{OK: true, Compacted: true, Result: &c}, nil
}

func (r *runtime) Complete(ctx context.Context, req engine.CompleteRequest) (engine.Completion, error) {
	if r.beforeComplete != nil {
		r.beforeComplete(ctx)
	}
	if err := r.mayRead(); err != nil {
		return engine.Completion{}, err
	}
	asked := []string{req.SystemPrompt}
	for _, m := range req.Messages {
		asked = append(asked, transcript.Quote(m))
	}
	return engine.Completion{Text: summarise(asked...), Model: model, StopReason: "stop"}, nil
}

func (r *runtime) SearchMemory(context.Context, engine.MemoryQuery) (engine.MemoryResult, error) {
	return engine.MemoryResult{Hits: []engine.MemoryHit{}}, r.mayRead()
}
