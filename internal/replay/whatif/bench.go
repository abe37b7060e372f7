package whatif

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// maxNotes bounds those of one row.
	maxNotes      = 16
	holder        = "rerun"
	forgetTimeout = 2 * time.Second
)

// The deadlines are generous, since a rerun is no test of speed.
var settings = handlers.Settings{
	MaxWaiting: 16, CallTimeout: time.Minute, MaintainTimeout: 10 * time.Minute, CompactTimeout: 10 * time.Minute, LeaseTerm: 24 * time.Hour,
}

// bench is the world of the gateway's own host, which serves one session from memory. Its clock
// is the log's, its ids are counted, and its background work is done at once or in order, so a rerun repeats exactly.
type bench struct {
	sessions.Log
	*registry.Fixed
	host    *handlers.Pipeline
	name    turn.Name
	session *sessions.Session
	// state may be read between the host's operations, when nothing else runs.
	state *projections.Session
	// waiting holds the compactions that the engine has queued.
	waiting []func()
	// log is nil unless it is wanted.
	log *Log

	// mu guards what follows, since an engine may make requests side by side.
	mu  sync.Mutex
	now time.Time
	ids uint64
	// origins and replaced hold the rerun's rewrites, backwards and forwards.
	origins  origins
	replaced map[string]string
	notes    []string
	totals   Totals
	scorer   scorer
	// failure is the engine's first.
	failure error
}

// summariser is as in [handlers.Config].
type summariser = func(legacy.Summariser, context.Context, legacy.Job) (legacy.Summary, error)

func (b *bench) start(ctx context.Context, e *bus.Client, m handlers.Models, summarise summariser) {
	journal := sessions.InMemory()
	b.Log, journal[0].Log = journal[0].Log, b
	b.Fixed, b.origins, b.replaced = &registry.Fixed{Engine: e}, origins{}, map[string]string{}
	b.host = handlers.New(ctx, handlers.Config{
		World: sessions.World{
			Env:  turn.Env{Holder: holder, Now: b.time, NewID: b.newID},
			Pick: func(int) int { return 0 }, Sleep: func(context.Context, time.Duration) error { return nil },
			Go: func(work func()) { work() }, Later: func(work func()) { b.waiting = append(b.waiting, work) },
		},
		Journal: journal, Models: func(string) handlers.Models { return m }, Engines: b, Summarise: summarise, Settings: settings, Logger: slog.New(slog.DiscardHandler),
	})
}

// stop is called once the host's context has ended, so the work that is left only returns.
// The engine is then told to drop what it has stored.
func (b *bench) stop() {
	b.finishWork()
	if b.state != nil && b.Engine.Has(protocol.OnSessionDeleted) {
		id := turn.SessionIDFor(b.state, b.Engine.Info().ID)
		params := engine.SessionDeletedParams{Call: engine.Call{SessionID: id, Tenant: b.name.Tenant}}
		request := bus.Request{Method: protocol.OnSessionDeleted, SessionID: id, Params: params, Timeout: forgetTimeout}
		_ = b.Engine.Call(context.WithoutCancel(b.host.Context()), request, &struct{}{}) // the rerun's result stands in any case
	}
	b.host.Close(b.host.Context())
}

// HasMemory has every search reach [bench.Memory].
func (*bench) HasMemory() bool { return true }

// Memory implements [handlers.Engines].
func (b *bench) Memory(context.Context, string) *bus.Client {
	b.note("the engine searched memory, which is empty in a rerun")
	return nil
}

func (b *bench) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

func (b *bench) time() (now time.Time) {
	b.locked(func() { now = b.now })
	return now
}

func (b *bench) newID() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ids++
	id := ulid.MustNew(ulid.Timestamp(b.now), nil)
	binary.BigEndian.PutUint64(id[8:], b.ids)
	return id.String()
}

func (b *bench) finishWork() {
	for len(b.waiting) > 0 {
		work := b.waiting[0]
		b.waiting = b.waiting[1:]
		work()
	}
}

// finish takes the outcome of one of the host's operations, and does the work that it has queued.
func (b *bench) finish(err error) error {
	b.finishWork()
	return cmp.Or(context.Cause(b.host.Context()), b.failure, err)
}

func (b *bench) note(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	b.locked(func() {
		if len(b.notes) < maxNotes && !slices.Contains(b.notes, note) {
			b.notes = append(b.notes, note)
		}
	})
}

// create gives the session a new id, so an engine that remembers the recorded one does not confuse the two.
func (b *bench) create(ctx context.Context, created *events.Created, inheritance events.Inheritance) error {
	b.name = turn.Name{Tenant: created.Tenant, Key: created.Key}
	b.session = b.host.Open(b.name.Subject())
	return b.session.Write(ctx, sessions.Guard{}, func(state *projections.Session) ([]events.Event, error) {
		b.state = state
		state.Inherit(inheritance)
		if b.log != nil {
			b.log.inheritance = inheritance
		}
		return []events.Event{{ID: ulid.Make().String(), Data: created}}, nil
	})
}

func (b *bench) write(ctx context.Context, e events.Event) error {
	return b.session.Write(ctx, sessions.Guard{}, func(*projections.Session) ([]events.Event, error) { return []events.Event{e}, nil })
}

func (b *bench) record(ctx context.Context, data events.Data) error {
	return b.session.Record(ctx, sessions.Guard{}, data)
}

// Append implements [sessions.Log], and so sees what the host decides.
func (b *bench) Append(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	frame, err := r.Decode()
	if err != nil {
		return 0, err
	}
	if b.log != nil {
		b.locked(func() { b.log.records = append(b.log.records, r) })
	}
	for _, e := range frame.Events {
		b.locked(func() { b.scorer.charge(e) })
		switch d := e.Data.(type) {
		case *events.Rewritten:
			b.origins.add(d)
			for id, replacement := range d.Entries {
				b.replaced[id] = replacement.ID
			}
		case *events.Compacted:
			b.note("compacted from %d to %d tokens, through entry %s", d.TokensBefore, d.TokensAfter, b.origins.of(d.Through))
		case *events.CompactionSkipped:
			b.note("nothing was compacted: %s", cmp.Or(d.Reason, "the engine gave no reason"))
		case *events.EngineFailed:
			b.failure = cmp.Or(b.failure, fmt.Errorf("the engine %s failed in %s: %s", d.Engine, d.Operation, d.Cause))
		}
	}
	return b.Log.Append(ctx, r, after)
}
