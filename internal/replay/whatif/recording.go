package whatif

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Recording is an export that has been checked, with what a rerun needs to know ahead.
type Recording struct {
	// Engine is the one that the session was last served by.
	Engine string

	file  []byte
	until string
	// firstLimits returns those of the first turn prompt, given what to assume.
	firstLimits func(assumed turn.Limits) turn.Limits
	hasPrompts  bool
	// tools declares those that are called in turns which were committed whole.
	tools engine.JSON
	// summaryModel is set if summaries were not written by the turn's model.
	summaryModel string
	// limits holds each model's first. Format 1 gives no window.
	limits map[string]turn.Limits
	// answers holds the outcomes of summary and engine calls by their request's hash,
	// in order, and summaries each summary by the last entry that it covers.
	answers   map[string][]*answer
	summaries map[string]string
	// requested holds the focus of each compaction that a user asked for, by its lease.
	requested map[string]string
}

// answer is the outcome of a call that was no step of a turn.
type answer struct {
	text  string
	usage events.Usage
	// failure is set if the call failed, and useless says why its text was of no use.
	failure *events.ModelFailed
	useless string
}

// Load reads an export, up to the event with the id until if that is set.
func Load(file io.Reader, until string) (*Recording, error) {
	text, err := replay.ReadAll(file)
	if err != nil {
		return nil, err
	}
	x := newIndexer()
	x.file, x.until = text, until
	_, err = replay.Walk(bytes.NewReader(text), until, x.add)
	return x.Recording, err
}

// LoadChecked is [Load] for a gateway's own export, whose prompts need not be rebuilt to check it.
func LoadChecked(export []byte) (*Recording, error) {
	x := newIndexer()
	x.file = export
	return x.Recording, x.fold(x.add)
}

func newIndexer() *indexer {
	return &indexer{calls: map[string]*answer{}, renamed: origins{}, Recording: &Recording{
		Engine: engine.LegacyID, firstLimits: func(assumed turn.Limits) turn.Limits { return assumed },
		answers: map[string][]*answer{}, summaries: map[string]string{}, requested: map[string]string{},
		limits: map[string]turn.Limits{},
	}}
}

func (r *Recording) fold(visit func(replay.Moment) error) (failure error) {
	err := replay.Fold(bytes.NewReader(r.file), func(s *projections.Session, e events.Event) bool {
		failure = visit(replay.Moment{Event: e, Session: s})
		return failure != nil || e.ID == r.until
	})
	return cmp.Or(failure, err)
}

type indexer struct {
	*Recording
	renamed origins
	// calls holds the answers by their prompt's id.
	calls map[string]*answer
	// summary is the running compaction's latest call, and lease the latest compaction's.
	summary *answer
	lease   string
}

func (x *indexer) add(m replay.Moment) error {
	switch d := m.Data.(type) {
	case *events.Planned:
		return x.plan(m, d)
	case *events.Replied:
		if a := x.calls[d.Prompt]; a != nil {
			*a = answer{text: d.Entry.Text(), usage: d.Usage}
		}
	case *events.ModelFailed:
		if a := x.calls[d.Prompt]; a != nil {
			*a = answer{failure: d}
		}
	case *events.Committed:
		x.Engine, x.tools = cmp.Or(d.Owes, x.Engine), declareTools(x.tools, d.Entries)
	case *events.Rewritten:
		x.renamed.add(d)
	case *events.Compacted:
		if !d.ByClient {
			x.summaries[x.renamed.of(d.Through)], x.summary = d.Summary.Summary, nil
		}
	case *events.CompactionSkipped:
		if x.summary != nil && d.Failed { // a reply that was cut off shows only here
			x.summary.useless = d.Reason
		}
		x.summary = nil
	case *events.LeaseAccepted:
		x.accept(m, d)
	case *events.CommandAnswered:
		if focus, compacts := strings.CutPrefix(strings.TrimSpace(d.Command), "/compact"); compacts {
			x.requested[x.lease] = strings.TrimSpace(focus)
		}
	}
	return nil
}

// accept tells a user's compaction from one that the engine queued. The engine does
// that in afterTurn, so while it is still owed the turn's calls.
func (x *indexer) accept(m replay.Moment, lease *events.LeaseAccepted) {
	if lease.Purpose != "compact" {
		return
	}
	x.lease = m.ID
	if _, owed := m.Session.Owed[lease.Engine]; !owed || lease.Engine == engine.LegacyID {
		x.requested[m.ID] = ""
	}
}

func (x *indexer) plan(m replay.Moment, plan *events.Planned) error {
	if plan.Purpose == events.PurposeSide || plan.Purpose == events.PurposeHost {
		return nil
	}
	if _, known := x.limits[plan.Model]; !known {
		limits, logged := turn.LimitsOf(m.Session, plan)
		if !logged {
			limits = turn.DefaultLimits
			limits.Window, limits.Target = 0, targetOf(m.Session, plan)
		}
		x.limits[plan.Model] = limits
	}
	if plan.Purpose != "" {
		a := &answer{useless: "the recorded call was never answered"}
		x.calls[m.ID], x.answers[plan.Hash] = a, append(x.answers[plan.Hash], a)
		if plan.Purpose == events.PurposeSummary {
			if last := m.Session.TurnPrompt(m.Session.Version + 1); last == nil || last.Plan.Model != plan.Model {
				x.summaryModel = plan.Model
			}
			x.summary = a
		}
		return nil
	}
	if x.hasPrompts {
		return nil
	}
	chat, err := requestOf(m.Session, plan)
	x.hasPrompts = true
	limits, logged := turn.LimitsOf(m.Session, plan)
	x.firstLimits = func(assumed turn.Limits) turn.Limits {
		if logged {
			return limits
		}
		assumed.Window = assumed.WindowOf(&projections.Session{}, plan, chat.MaxOutput)
		return assumed
	}
	return err
}

// defaults are the limits of a log that holds none: one of format 1, or with no prompt.
func (r *Recording) defaults() turn.Limits {
	l := turn.DefaultLimits
	l.Summary.Model = r.summaryModel
	return l
}

// requestOf rebuilds all of a client's request but its conversation.
func requestOf(s *projections.Session, plan *events.Planned) (*wire.Request, error) {
	fields := literal(s, plan.Fields).Value
	api, err := wire.APINamed(plan.API)
	if err != nil {
		return nil, err
	}
	parsed, problem := api.ParseFields(fields)
	if problem != nil {
		return nil, fmt.Errorf("a recorded request cannot be read: %w", problem)
	}
	parsed.Model, parsed.Fields = plan.Model, fields
	parsed.System, parsed.Tools = literal(s, plan.System).Value, literal(s, plan.Tools).Value
	return parsed, nil
}

func targetOf(s *projections.Session, plan *events.Planned) turn.Target {
	name, _ := literal(s, plan.Fields).Value.Get("model").Text()
	return turn.Target{Renderer: plan.Renderer, Name: name}
}

func literal(s *projections.Session, hash string) *projections.Literal {
	return cmp.Or(s.Literal(hash), &projections.Literal{})
}

// origins maps each rewritten entry to the id that it was first stored under. Each
// run has its own rewrites, so that is the id which they have in common.
type origins map[string]string

func (o origins) add(rewritten *events.Rewritten) {
	for id, replacement := range rewritten.Entries {
		o[replacement.ID] = o.of(id)
	}
}

func (o origins) of(id string) string { return cmp.Or(o[id], id) }
