package handlers

import (
	"context"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// holdKey puts a child's key into the log that the child is to have.
func (p *Pipeline) holdKey(ctx context.Context, subject string, held events.HeldKey) error {
	s := p.open(subject)
	defer s.Close()
	held.Since = p.Expiry(0)
	return s.Record(ctx, sessions.Guard{}, &events.KeyHeld{HeldKey: held})
}

// asChild returns what a child's own log has of it. The projections may be a moment behind.
func (p *Pipeline) asChild(ctx context.Context, tenant, subject, id string) (events.HeldKey, error) {
	head, err := p.Head(subject)
	if err == nil && head.AsChild(tenant, id) == (events.HeldKey{}) {
		head, err = p.LatestHead(ctx, subject)
	}
	return head.AsChild(tenant, id), err
}

// childKey returns a child's key, or nothing if that has been erased.
func (p *Pipeline) childKey(ctx context.Context, tenant string, child events.SubagentPrepared) (string, error) {
	if child.ChildKey != "" {
		return child.ChildKey, nil
	}
	held, err := p.asChild(ctx, tenant, child.ChildSubject(tenant), child.ChildID)
	return held.Key, err
}

// WithKeys returns a tenant's children, each with its key unless that has been erased.
func (p *Pipeline) WithKeys(ctx context.Context, tenant string, children []projections.Child) (_ []projections.Child, err error) {
	children = slices.Clone(children)
	for i := 0; err == nil && i < len(children); i++ {
		children[i].ChildKey, err = p.childKey(ctx, tenant, children[i].SubagentPrepared)
	}
	return children, err
}

// Frames is [sessions.Journal.Frames], with the keys of the children that still have one.
func (p *Pipeline) Frames(ctx context.Context, name turn.Name, after uint64, maxBytes int) ([]events.Frame, bool, error) {
	frames, more, err := p.Store.Frames(ctx, name, after, maxBytes)
	for _, frame := range frames { // they have been decoded for this call
		for _, e := range frame.Events {
			if child, is := e.Data.(*events.SubagentPrepared); is && err == nil {
				child.ChildKey, err = p.childKey(ctx, name.Tenant, *child)
			}
		}
	}
	return frames, more, err
}

// stillHeld returns what a log with no session has to keep of its held keys, and whether that is less than it has.
func (p *Pipeline) stillHeld(head *projections.Head, began time.Time) (kept []events.HeldKey, changed bool) {
	if head.Exists() {
		return head.Held, false
	}
	for _, held := range head.Held {
		parent, err := p.Head(held.Parent)
		if err != nil {
			return head.Held, false
		}
		if rest, stays := p.StillHeld(held, &parent, began); stays {
			kept = append(kept, rest)
		}
	}
	return kept, !slices.Equal(kept, head.Held)
}

// releaseKeys erases the held keys that are spent. The caller holds the turn lock.
func (s *session) releaseKeys(ctx context.Context, began time.Time) error {
	var head projections.Head
	s.Read(func(state *projections.Session) { head = state.Head })
	if _, changed := s.p.stillHeld(&head, began); !changed {
		return nil
	}
	for _, held := range head.Held {
		if err := s.p.lastCall(ctx, held); err != nil {
			return err
		}
	}
	return s.renewTombstone(sessions.Freeing(ctx), func(state *projections.Session) []events.Event {
		kept, changed := s.p.stillHeld(&state.Head, began)
		if !changed || state.Version != head.Version {
			return nil
		}
		return turn.Release(state, s.p.Env, kept)
	})
}

// lastCall brings the projections up to date with a held key's parent, and makes the calls that need a
// deleted child's key while there is one. It takes no turn lock, since the parent's step may last
// longer than the key can. So an engine may get such a call twice, as it may any.
func (p *Pipeline) lastCall(ctx context.Context, held events.HeldKey) error {
	head, err := p.LatestHead(ctx, held.Parent)
	isOwed := slices.ContainsFunc(head.Notices, func(n events.Notice) bool { return turn.ChildOf(n) == held.ChildID })
	if err != nil || !isOwed || !held.Deleted {
		return err
	}
	parent := p.open(held.Parent)
	defer parent.Close()
	parent.report("read a deleted sub-agent's parent", parent.Refresh(ctx))
	for _, e := range parent.enginesBehind() {
		parent.report("tell an engine of a deleted sub-agent", parent.deliverNotices(ctx, e))
	}
	return nil
}
