package whatif

import (
	"context"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// unnamedModel is what a gateway asks for when nothing names a model.
const unnamedModel = "default"

// admissionCommits are those that a request makes before it is admitted.
var admissionCommits = []events.CommitReason{events.CommitAbandoned, events.CommitAborted, events.CommitHistory}

// follower does to the host's session what clients did to the recorded one.
type follower struct {
	*models
	visit func(Row) error
	// recorded is the log's session, as far as it has been followed, and renamed
	// holds its rewrites.
	recorded *projections.Session
	renamed  origins
	// pending is the recorded step that has a prompt and no outcome yet.
	pending        *recordedStep
	recordedScorer scorer

	// row is the latest, of the turn turnID. Before and after are its prompts.
	row           Row
	turnID        string
	before, after prompt
}

func (f *follower) run(ctx context.Context) error {
	err := f.recording.fold(func(m replay.Moment) error { return f.observe(ctx, m) })
	if err != nil || f.pending == nil {
		return err
	}
	prompt := f.pending.id // the log ends, or is cut off, in this step
	return f.locate(prompt, f.endStep(ctx, nil))
}

func (f *follower) observe(ctx context.Context, m replay.Moment) error {
	f.recorded = m.Session
	f.locked(func() { f.now = m.Time() })
	if err := context.Cause(ctx); err != nil {
		return err
	}
	f.recordedScorer.charge(m.Event)
	return f.locate(m.ID, f.follow(ctx, m))
}

func (f *follower) sum() (t Totals) {
	f.locked(func() {
		t = f.totals
		t.Scores, t.Notes = Scores{f.recordedScorer.Score(), f.scorer.Score()}, f.notes
	})
	return t
}

func (f *follower) locate(event string, err error) error {
	if err != nil {
		return fmt.Errorf("at event %s, after %d steps: %w", event, f.totals.Steps, err)
	}
	return nil
}

func (f *follower) follow(ctx context.Context, m replay.Moment) error {
	switch d := m.Data.(type) {
	case *events.Created:
		return f.create(ctx, d, m.Session.Inheritance())
	case *events.Admitted:
		admitted := *d
		admitted.Holder = holder
		return f.write(ctx, events.Event{ID: m.ID, Data: &admitted})
	case *events.Planned:
		return f.attempt(m, d)
	case *events.ModelFailed:
		if d.Prompt == "" && f.pending != nil {
			return f.pending.fail(m.Session, d)
		}
	case *events.Replied:
		if d.Prompt == "" {
			return f.endStep(ctx, d)
		}
	case *events.StepFailed:
		f.note("the recorded step got no reply: %s", d.Reason)
		if err := f.endStep(ctx, nil); err != nil {
			return err
		}
		return f.write(ctx, m.Event)
	case *events.Committed:
		return f.commit(ctx, *d)
	case *events.LeaseAccepted:
		if focus, requested := f.recording.requested[m.ID]; requested {
			f.note("a user asked for a compaction")
			_, _, err := f.host.Compact(ctx, f.name, handlers.Compaction{Focus: focus})
			return f.finish(err)
		}
	case *events.EngineChosen, *events.EngineRevoked:
		f.note("the recorded session changed its engine, and the rerun keeps its own")
	case *events.Rewritten:
		f.renamed.add(d)
	default:
		return f.edit(ctx, m.Data)
	}
	return nil
}

// edit follows the changes to the context that no engine had a say in.
func (f *follower) edit(ctx context.Context, data events.Data) error {
	switch d := data.(type) {
	case *events.Branched:
		return f.record(ctx, &events.Branched{Leaf: f.counterpart(d.Leaf), Length: d.Length, Reason: d.Reason})
	case *events.ViewChanged:
		return f.record(ctx, f.counterpartView(*d))
	case *events.Pinned:
		return f.record(ctx, &events.Pinned{Entry: f.counterpart(d.Entry), Pinned: d.Pinned})
	case *events.CompactionUndone:
		if summary, _ := f.state.Summary(); summary != nil {
			f.note("a user undid the latest compaction")
			return f.record(ctx, &events.CompactionUndone{Summary: summary.ID})
		}
	case *events.Compacted:
		if d.Engine == turn.ImportEngine || d.ByClient {
			imported := *d
			imported.Through = f.counterpart(d.Through)
			return f.record(ctx, &imported)
		}
	}
	return nil
}

// counterpart returns the id that a recorded entry has in the rerun.
func (f *follower) counterpart(id string) string {
	for id = f.renamed.of(id); f.replaced[id] != ""; {
		id = f.replaced[id]
	}
	return id
}

// counterpartView leaves out the wordings of entries that either run has rewritten, since
// those are edits of a message that the other run does not have.
func (f *follower) counterpartView(d events.ViewChanged) *events.ViewChanged {
	runs := func(recorded []events.Part) (parts []events.Part) {
		for _, run := range recorded {
			parts = append(parts, events.Part{Last: f.counterpart(run.Last), Count: run.Count})
		}
		return parts
	}
	d.Dropped, d.Restored, d.Insertions = runs(d.Dropped), runs(d.Restored), slices.Clone(d.Insertions)
	for i := range d.Insertions {
		d.Insertions[i].After = f.counterpart(d.Insertions[i].After)
	}
	d.Wordings = slices.DeleteFunc(slices.Clone(d.Wordings), func(w events.Wording) bool { return f.counterpart(w.Entry) != w.Entry })
	return &d
}

func (f *follower) commit(ctx context.Context, c events.Committed) (err error) {
	c.Owes = f.options.Engine.Info().ID
	if c.Reason == events.CommitHost || c.Reason == events.CommitImport {
		if c.Entries, err = f.stepThrough(ctx, c); err != nil {
			return err
		}
	}
	// The engine hears of these once the request that caused them has been admitted.
	if err := f.record(ctx, &c); err != nil || slices.Contains(admissionCommits, c.Reason) {
		return err
	}
	return f.finish(f.host.Deliver(ctx, f.name, f.model))
}
