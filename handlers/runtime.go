package handlers

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

const unfenced = math.MaxInt

var errReadOnly = errors.New("this call may only read: the host calls compact and maintain for changes")

// runtime is what an engine is lent for the calls of one operation.
type runtime struct {
	*session
	engine      serving
	guard       sessions.Guard
	tenant, key string
	// model is the model that the session is talking to, if that is known.
	model string
	// background marks maintenance that no reply waits for, and notice is the
	// one being delivered.
	background bool
	notice     events.Notice
	// childKey is that of the sub-agent being prepared.
	childKey string

	// fence is how many of the transcript's entries can be read, and base is the
	// default base of a rewrite. The session's state lock guards both.
	fence int
	base  string

	// busy counts the engine's requests that wait for someone else, and troubled says
	// that one of this call's has failed. A call that fails then is not the engine's fault.
	busy     atomic.Int32
	troubled atomic.Bool

	// delegated is the latest delegated compaction, which led to the context delegatedFor.
	delegating   sync.Mutex
	delegated    engine.CompactResult
	delegatedFor string

	// claimedTurns holds the indexes of the commits that the engine has claimed.
	claimedTurns sync.Map
}

var _ engine.Runtime = (*runtime)(nil)

// lend returns a runtime for the session as it is. It is not for a look or a decision.
func (s *session) lend(e serving, h sessions.Guard) *runtime {
	rt := &runtime{session: s, engine: e, guard: h, fence: unfenced}
	s.Read(func(state *projections.Session) {
		rt.tenant, rt.key, rt.model = tenantOf(&state.Head), state.Key, s.Memo.HostModel
		if prompt := state.TurnPrompt(state.Version); prompt != nil {
			rt.model = prompt.Plan.Model
		}
	})
	if s.models == nil {
		rt.session = &session{s.Session, s.p, caller{models: s.p.cfg.Models(rt.tenant)}}
	}
	return rt
}

func (rt *runtime) setFence(entries int) {
	rt.Read(func(*projections.Session) { rt.fence = entries })
}

func (rt *runtime) beginCall() {
	rt.troubled.Store(false)
	rt.Read(func(state *projections.Session) { rt.base = turn.Cursor(state, len(state.Path)) })
}

// serving marks a request as waiting for someone else, until its result is called.
func (rt *runtime) serving(err *error) (done func()) {
	rt.busy.Add(1)
	return func() {
		for _, notTheEngines := range []error{engine.ErrModelFailed, engine.ErrLeaseEnded, sessions.ErrUnavailable, context.Canceled, context.DeadlineExceeded} {
			if errors.Is(*err, notTheEngines) {
				rt.troubled.Store(true)
			}
		}
		rt.busy.Add(-1)
	}
}

// context returns what engines assemble from. A worker that served the turn
// before has all of it but the latest commit.
func (rt *runtime) context() *bus.Context {
	c, _ := rt.contextWithTurn(0)
	return c
}

// contextWithTurn adds up to that many entries of the open turn, if the engine shapes it, and returns how many.
func (rt *runtime) contextWithTurn(most int) (c *bus.Context, added int) {
	rt.Read(func(state *projections.Session) {
		c = &bus.Context{ID: state.ContextID, Entries: state.Context}
		if n := len(state.Commits); n > 0 {
			c.Fresh = len(state.Commits[n-1].Nodes)
		}
		if !rt.engine.Info().ShapesOpenTurn {
			return
		}
		// The turn's entries are those that its commit adds to the context, so one id serves before and after.
		c.ID += "." + strconv.Itoa(state.TurnRevision)
		if added = min(most, len(state.Open.Nodes)); added > 0 {
			c.Entries, c.Fresh = slices.Grow(slices.Clip(c.Entries), added), added
			for _, n := range state.Open.Nodes[:added] {
				c.Entries = append(c.Entries, *n.Shown())
			}
		}
	})
	return c, added
}

// ReadTranscript implements [engine.Runtime].
func (rt *runtime) ReadTranscript(ctx context.Context, req engine.ReadRequest) (page engine.Page, err error) {
	defer rt.serving(&err)()
	err = rt.Look(ctx, func(state *projections.Session) (err error) {
		if !rt.guard.Holds(state, rt.p.Now()) {
			return engine.ErrLeaseEnded
		}
		page, err = turn.ReadPage(state, rt.fence, req)
		return err
	})
	return page, err
}

// RewriteTranscriptEntries implements [engine.Runtime].
func (rt *runtime) RewriteTranscriptEntries(ctx context.Context, req engine.RewriteRequest) (result engine.MaintainResult, err error) {
	if rt.guard.ReadOnly() {
		return result, errReadOnly
	}
	defer rt.serving(&err)()
	var rewrites int
	err = rt.Write(ctx, rt.guard, func(state *projections.Session) (batch []events.Event, err error) {
		rewrites = len(state.Rewrites)
		batch, result, err = turn.Rewrite(state, rt.p.Env, rt.engine.ID(), engine.RewriteRequest{
			Replacements: req.Replacements, Base: cmp.Or(req.Base, rt.base),
		})
		return batch, err
	})
	rt.Read(func(state *projections.Session) {
		if err == nil && len(state.Rewrites) == rewrites+1 { // its own rewrite is no news to the engine
			rt.base = turn.Cursor(state, len(state.Path))
		}
	})
	return result, err
}
