package handlers

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// clientChildTTL ends the sub-agent of a client that never lets it finish.
const clientChildTTL = 24 * time.Hour

// adopt makes the session of a sub-agent's first request a child of its parent's. If the parent
// is unknown to a child with a key of its own, or can have no more children, the session stands
// alone: the request still has to be answered.
func (p *Pipeline) adopt(ctx context.Context, req turn.Request) error {
	if begins, err := p.beginsSession(ctx, req); !begins || err != nil {
		return err
	}
	parent, spawn := turn.Name{Tenant: req.Name.Tenant, Key: req.Parent}, Spawn{ChildKey: req.Name.Key, Mode: engine.Isolated, TTL: clientChildTTL}
	spawn.Derived = strings.HasPrefix(spawn.ChildKey, parent.Key+"/")
	child, err := p.PrepareSubagent(ctx, parent, spawn)
	if err == nil {
		_, err = p.startSubagent(ctx, parent, child.ChildID, req.FirstMarks())
	}
	if refusal, refused := errors.AsType[*turn.Refusal](err); refused && refusal.Code != turn.CodeUnsupported || projections.IsStopped(err) {
		return nil
	}
	return err
}

// hasChild is for [turn.Request.HasChild]. If it cannot tell, the request goes on to a search among
// the children, which can report that, and which leaves the parent as it is.
func (p *Pipeline) hasChild(ctx context.Context, sessionID, mark string) (has bool) {
	err := p.Seek(ctx, func() (bool, error) {
		heads, err := p.Marked(mark)
		has = slices.ContainsFunc(heads, func(h projections.Head) bool { return h.Origin != nil && h.Origin.SessionID == sessionID })
		return has, err
	})
	return has || err != nil
}

// beginsSession is false of a deleted session's late retry too, which is going to be refused.
func (p *Pipeline) beginsSession(ctx context.Context, req turn.Request) (begins bool, _ error) {
	s := p.open(req.Name.Subject())
	defer s.Close()
	err := s.Glance(ctx, func(state *projections.Session) error {
		begins = !state.Exists() && (req.Key == "" || !state.Retired[events.Retirement(req.Key)])
		return nil
	})
	return begins, err
}

// completeChild tells the parent that a sub-agent has given its answer. The reply is durable, so a
// failure here is not the request's: the child then ends at its time to live.
func (p *Pipeline) completeChild(ctx context.Context, req turn.Request, childID string) {
	parent := p.open(events.Subject(req.Name.Tenant, req.Parent))
	defer parent.Close()
	parent.report("end a sub-agent", parent.end(context.WithoutCancel(ctx), childID, engine.EndCompleted))
}
