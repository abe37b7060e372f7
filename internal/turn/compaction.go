package turn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// Basis is the stretch of the client's view that a compaction works from. It is fixed
// when the compaction starts: the session may move on meanwhile, or be loaded again with other nodes.
type Basis struct {
	summary *projections.Node
	// nodes is the view after what the gateway's summary covers.
	nodes []*projections.Node
}

// SummaryJob fills in job from the session. Pinned entries stay in the context
// whatever is summarised, so they come off the budget.
func SummaryJob(s *projections.Session, job legacy.Job) (legacy.Job, Basis) {
	var basis Basis
	basis.summary, _ = s.Summary()
	earlier, rest := s.Unsummarised()
	if earlier != nil {
		job.Earlier = earlier.Summary
	}
	basis.nodes, job.Entries = rest, forms{}.ofAll(rest)
	job.Budget = max(job.Budget-pinnedTokens(s.Context), job.Budget/4)
	return job, basis
}

// isOnBranch is true of an entry of the transcript, and of a message that the client has added to it.
func isOnBranch(s *projections.Session, n *projections.Node) bool {
	if n != nil && n.Added {
		return n.Parent == nil || s.OnPath(n.Parent)
	}
	return s.OnPath(n)
}

// ErrStale means that a summary's entries were rewritten, left on another branch, or
// summarised by someone else, while it was being written.
var ErrStale = errors.New("the session changed while its summary was written, so the summary was dropped")

// ErrInvalidResult marks an engine's result that does not fit the session.
var ErrInvalidResult = errors.New("invalid result")

// Record returns the event that puts a summary in force, and describes it.
func (b Basis) Record(s *projections.Session, env Env, engineID string, summary legacy.Summary) (events.Event, *engine.Compaction, error) {
	// A summary ends with an entry. An added message after that stays in the context.
	covered := b.nodes[:summary.Covers]
	for len(covered) > 0 && covered[len(covered)-1].Added {
		covered = covered[:len(covered)-1]
	}
	if len(covered) == 0 {
		return events.Event{}, nil, legacy.ErrNothingToDo
	}
	left := slices.ContainsFunc(covered, func(n *projections.Node) bool { return !isOnBranch(s, s.Node(n.ID)) })
	if current, _ := s.Summary(); idOf(current) != idOf(b.summary) || left {
		return events.Event{}, nil, ErrStale
	}
	through := s.Node(covered[len(covered)-1].ID)
	if err := s.Reaches(through.Position); err != nil {
		return events.Event{}, nil, err
	}
	event, described := compaction(s, env, engineID, summary.Text, through)
	return event, described, nil
}

func idOf(n *projections.Node) string {
	if n == nil {
		return ""
	}
	return n.ID
}

// RecordCompaction returns the events for the result of an engine's compact.
func RecordCompaction(s *projections.Session, env Env, engineID string, result engine.CompactResult) ([]events.Event, error) {
	if !result.OK || !result.Compacted {
		return []events.Event{env.Event(&events.CompactionSkipped{Engine: engineID, Failed: !result.OK, Reason: brief(result.Reason)})}, nil
	}
	batch, err := recordSummary(s, env, engineID, result)
	if err != nil {
		return nil, err
	}
	if r := result.Result; r != nil && r.SessionID != "" && r.SessionID != SessionIDFor(s, engineID) {
		batch = append(batch, env.Event(&events.Succeeded{Engine: engineID, SessionID: r.SessionID}))
	}
	return batch, nil
}

// RecordWritten returns the events that put an engine's own summary in force, and the
// outcome. One that has been overtaken while it was written changes nothing.
func RecordWritten(s *projections.Session, env Env, engineID string, written engine.Compaction) ([]events.Event, engine.CompactResult, error) {
	if strings.TrimSpace(written.Summary) == "" {
		return nil, engine.CompactResult{}, errors.New("the written summary is blank")
	}
	through, err := coveredBy(s, written)
	if _, covers := s.Summary(); errors.Is(err, ErrStale) || err == nil && (through == nil || through.Position < covers) {
		return nil, engine.CompactResult{OK: true, Reason: ErrStale.Error()}, nil
	} else if err != nil {
		return nil, engine.CompactResult{}, err
	}
	event, described := compaction(s, env, engineID, written.Summary, through)
	return []events.Event{event}, engine.CompactResult{OK: true, Compacted: true, Result: described}, nil
}

// SessionIDFor returns the id that an engine knows the session by.
func SessionIDFor(s *projections.Session, engineID string) string {
	if successors := s.Engines[engineID].Successors; len(successors) > 0 {
		return successors[len(successors)-1]
	}
	return s.ID
}

// recordSummary returns no event if the result names no summary, or the one in force.
func recordSummary(s *projections.Session, env Env, engineID string, result engine.CompactResult) ([]events.Event, error) {
	current, _ := s.Summary()
	if result.Result == nil || result.Result.Summary == "" || current != nil && current.Summary == result.Result.Summary {
		return nil, nil
	}
	through, err := coveredBy(s, *result.Result)
	if through == nil {
		return nil, err
	}
	event, _ := compaction(s, env, engineID, result.Result.Summary, through)
	return []events.Event{event}, nil
}

// coveredBy returns the last entry that an engine's summary stands for, or nil.
func coveredBy(s *projections.Session, c engine.Compaction) (*projections.Node, error) {
	through := s.Leaf()
	if id := c.FirstKeptEntryID; id != "" {
		kept := s.Node(id)
		if kept == nil {
			return nil, cmp.Or(s.Whole(), fmt.Errorf("%w: firstKeptEntryId %.80q is not in the transcript", ErrInvalidResult, id))
		}
		if !isOnBranch(s, kept) { // its own maintenance may have rewritten the entry meanwhile
			return nil, ErrStale
		}
		through = kept.Parent
	}
	// Results stay with their call.
	for entries := projections.Entries(s.Path); through != nil && !transcript.CanCut(entries, through.Position+1); {
		through = through.Parent
	}
	if through == nil || s.Reaches(through.Position) != nil {
		if err := s.Whole(); err != nil {
			return nil, err
		}
	}
	return through, nil
}

func compaction(s *projections.Session, env Env, engineID, text string, through *projections.Node) (events.Event, *engine.Compaction) {
	summary := env.entries(engine.NewMessage(engine.RoleCompactionSummary, text))[0]
	described := &engine.Compaction{
		Summary: text, TokensBefore: engine.TotalTokens(s.Context), TokensAfter: engine.TotalTokens(s.ContextWith(summary, through.Position+1)),
	}
	if through != s.Leaf() {
		described.FirstKeptEntryID = s.Path[through.Position+1].ID
	}
	return env.Event(&events.Compacted{
		Engine: engineID, Summary: summary, Through: through.ID,
		TokensBefore: described.TokensBefore, TokensAfter: described.TokensAfter,
	}), described
}
