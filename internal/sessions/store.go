package sessions

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/work"
)

// ErrUnavailable marks a failure of the log or the bus. The request can be sent again.
var ErrUnavailable = errors.New("the gateway cannot serve this now")

// Unavailable marks an error so, unless it is the caller's own cancellation.
func Unavailable(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// World is the time, the ids, the chance and the goroutines that a host is given. With a world
// of its own, a rerun or a test repeats exactly.
type World struct {
	turn.Env
	// Pick returns a number from 0 to n-1.
	Pick func(n int) int
	// Sleep returns ctx's error if that ends first.
	Sleep func(ctx context.Context, d time.Duration) error
	// Go runs work beside its caller, or at once. Later is for work that may wait for its caller.
	Go, Later func(work func())
	// Waits, if set, is called before work waits for other work, and its result once it may go on.
	// A simulation holds it back then, so that the two do not run side by side.
	Waits func() (woken func())
}

// RealWorld takes the name of this process in claims and leases, which is never reused.
func RealWorld(holder string) World {
	return World{
		Env:  turn.Env{Holder: holder, Now: time.Now, NewID: newID},
		Pick: rand.IntN, Sleep: work.Sleep, Go: spawn, Later: spawn,
	}
}

// entropy cannot be worked out from the ids that it has given. So a frame's hash, which a large
// body's name keeps after a deletion, confirms no guess at the frame.
var entropy = &ulid.LockedMonotonicReader{MonotonicReader: ulid.Monotonic(cryptorand.Reader, 0)}

func newID() string { return ulid.MustNew(ulid.Now(), entropy).String() }

func spawn(do func()) {
	go func() {
		work.GrowStack()
		do()
	}()
}

// Config holds a store's parts.
type Config struct {
	World
	Journal Journal
	// Peers is nil for a host that is alone.
	Peers Peers
	// CacheBytes bounds the memory of the sessions that no request is using.
	CacheBytes int
	// TrimBytes is the least that a session grows in memory before it is trimmed again. Zero is the default.
	TrimBytes int
	// DrainTimeout is how long another host's uninstall waits for the leases of this one.
	DrainTimeout time.Duration
	// Writing, if set, is told of each write before it is made, and then of its outcome.
	Writing func(context.Context, events.Frame) (done func(error))
	Logger  *slog.Logger
}

// Store is safe for concurrent use.
type Store struct {
	World
	Journal
	cfg    Config
	cache  *cache
	leases leases
	// These keep a full disk from filling the operator's log too.
	writeErrors, workErrors repeats

	// ctx bounds the work that outlives its request, and background counts it.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// New returns a store that answers its peers. Its background work ends with ctx at the latest.
func New(ctx context.Context, cfg Config) *Store {
	if cfg.Peers == nil {
		cfg.Peers = alone(cfg.Holder)
	}
	if cfg.Writing == nil {
		cfg.Writing = func(context.Context, events.Frame) func(error) { return func(error) {} }
	}
	cfg.TrimBytes = cmp.Or(cfg.TrimBytes, defaultTrimBytes)
	st := &Store{World: cfg.World, Journal: cfg.Journal, cfg: cfg, cache: newCache(cfg.CacheBytes)}
	st.ctx, st.stop = context.WithCancel(ctx)
	st.answerPeers()
	return st
}

// Close waits for the leases that are held until ctx ends, and then cancels all background
// work. Requests must have ended. What is left undone is in the log, for the next process.
func (st *Store) Close(ctx context.Context) {
	st.leases.await(ctx, anyLease)
	st.stop()
	st.background.Wait()
}

// Context ends when the store closes.
func (st *Store) Context() context.Context { return st.ctx }

// Background starts work that [Store.Close] waits for, with the world's Go or Later.
func (st *Store) Background(start func(func()), do func()) {
	st.background.Add(1)
	start(func() {
		defer st.background.Done()
		do()
	})
}

// every calls do at each interval until ctx ends.
func every(ctx context.Context, logger *slog.Logger, interval time.Duration, what string, do func() error) {
	var errs repeats
	for range work.Every(ctx, interval) {
		if err := do(); errs.isNews(err) && ctx.Err() == nil {
			logger.Error("could not "+what, "error", err)
		}
	}
}

// Report logs why background work on a session has failed, if it has.
func (s *Session) Report(what string, err error) {
	if st := s.store; st.ctx.Err() == nil && st.workErrors.isNews(err) {
		st.cfg.Logger.Warn("could not "+what+" yet", "subject", s.Subject, "error", err)
	}
}

// repeats lets an error be logged once, however long it lasts.
type repeats struct{ last atomic.Value }

// isNews takes each outcome, and is true of an error that differs from the one before.
func (r *repeats) isNews(err error) bool {
	if err == nil {
		r.last.Store("")
		return false
	}
	return r.last.Swap(err.Error()) != err.Error()
}
