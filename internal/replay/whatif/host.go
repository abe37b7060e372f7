package whatif

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// maxNotes bounds those of one row.
const maxNotes = 16

// host serves one session from memory, and does one thing at a time. Its clock is the
// log's and its ids are counted, so a rerun repeats exactly.
type host struct {
	recording *Recording
	engine    *bus.Client
	upstream  *backend.Client
	env       turn.Env

	// mu is held all through a rerun, except while the engine has a call. Then the
	// engine's requests take it.
	mu  sync.Mutex
	s   *projections.Session
	now time.Time
	ids uint64
	// origins and replaced hold the rerun's rewrites, backwards and forwards.
	origins  origins
	replaced map[string]string

	limits        turn.Limits
	windowIsGiven bool
	// model and fixedTokens are the latest request's: its system prompt and tools.
	model       string
	fixedTokens int
	// met and delivered say how far the engine has followed the commits.
	met       bool
	delivered int
	// asked counts the uses of the recorded answers to each request.
	asked map[string]int

	notes  []string
	totals Totals
}

func newHost(r *Recording, o Options) *host {
	h := &host{
		recording: r, engine: o.Engine, upstream: o.Model, limits: o.Limits, windowIsGiven: o.Limits.Window > 0,
		s: &projections.Session{}, origins: origins{}, replaced: map[string]string{}, asked: map[string]int{},
	}
	h.env = turn.Env{Now: func() time.Time { return h.now }, NewID: h.newID}
	return h
}

func (h *host) newID() string {
	h.ids++
	id := ulid.MustNew(ulid.Timestamp(h.now), nil)
	binary.BigEndian.PutUint64(id[8:], h.ids)
	return id.String()
}

func (h *host) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); len(h.notes) < maxNotes && !slices.Contains(h.notes, note) {
		h.notes = append(h.notes, note)
	}
}

func (h *host) record(data events.Data) error { return h.write(h.env.Event(data)) }

func (h *host) write(batch ...events.Event) error {
	if len(batch) == 0 {
		return nil
	}
	record, err := h.s.NextFrame(batch).Encode("")
	if err != nil {
		return err
	}
	for _, e := range batch {
		switch d := e.Data.(type) {
		case *events.Rewritten:
			h.origins.add(d)
			for id, replacement := range d.Entries {
				h.replaced[id] = replacement.ID
			}
		case *events.Compacted:
			h.note("compacted from %d to %d tokens, through entry %s", d.TokensBefore, d.TokensAfter, h.origins.of(d.Through))
		case *events.CompactionSkipped:
			h.note("nothing was compacted: %s", cmp.Or(d.Reason, "the engine gave no reason"))
		}
	}
	return h.s.Apply(record)
}

// prepare drives the admitted step until refuses lets a prompt through, or the machine
// gives up with a refusal. It returns the last prompt's plan, if there was one, and
// leaves the step running either way.
func (h *host) prepare(
	ctx context.Context, request turn.Recorded, limits turn.Limits, refuses func(plan *events.Planned, bytes int) *wire.Failure,
) (plan *events.Planned, refusal, err error) {
	info := h.engine.Info()
	if err := h.catchUp(ctx); err != nil {
		return nil, nil, err
	}
	step := turn.RedoStep(h.s, h.env, request, limits, turn.Engine{ID: info.ID, Selected: info.ID, OwnsCompaction: info.OwnsCompaction})
	for out := step.Resume(h.s); err == nil; {
		if end := slices.IndexFunc(out.Events, endsStep); end >= 0 {
			out.Events = out.Events[:end]
		}
		if err := h.write(out.Events...); err != nil {
			return nil, nil, err
		}
		switch next := out.Next.(type) {
		case turn.Resume:
			out = step.Resume(h.s)
		case turn.Assemble:
			var result engine.AssembleResult
			if result, err = h.assemble(ctx, next.Params); err == nil {
				out = step.Assembled(h.s, result, 0)
			}
		case turn.Compact:
			var result engine.CompactResult
			result, err = h.lend().compact(ctx, next.Params, next.ByHost)
			out = step.Compacted(result)
		case turn.CallModel:
			plan = h.s.TurnPrompt(h.s.Version).Plan
			failure := refuses(plan, len(next.Body))
			if failure == nil {
				return plan, nil, nil
			}
			out = step.ModelFailed(h.s, failure, false)
			h.limits.Window = cmp.Or(step.Report.Window, h.limits.Window)
		case turn.Finish:
			return plan, next.Err, nil
		default:
			err = errors.New("the turn machine asked for what a rerun cannot do")
		}
	}
	return nil, nil, err
}

func endsStep(e events.Event) bool {
	_, ends := e.Data.(*events.StepFailed)
	return ends
}

// historyBudget is the room that history would have in a prompt like the last one.
func (h *host) historyBudget() int {
	budget := turn.ScaleOf(h.s, h.model).ToHost(h.limits.PromptLimit(0))
	return max(budget/4, budget-h.fixedTokens)
}
