package handlers

import (
	"context"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// View calls look with a session that exists, as of every acknowledged write. Look
// must be quick, and keep nothing that can change. It is not called for a damaged
// session, whose transcript may not be whole.
func (p *Pipeline) View(ctx context.Context, name turn.Name, look func(*projections.Session) error) error {
	s := p.open(name.Subject())
	defer s.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.sync(ctx); err != nil {
		return err
	}
	if !s.state.Exists() {
		return notFound(name)
	}
	return look(&s.state)
}

// Sessions returns up to limit of a tenant's sessions, oldest first, from the one
// after the session with the id after.
func (p *Pipeline) Sessions(ctx context.Context, tenant, after string, limit int) (heads []projections.Head, err error) {
	if err := p.catchUp(ctx); err != nil {
		return nil, err
	}
	for _, sh := range p.cfg.Shards {
		some, err := sh.Views.ListTenant(tenant, after, limit)
		if err != nil {
			return nil, unavailable(err)
		}
		heads = append(heads, some...)
	}
	slices.SortFunc(heads, func(a, b projections.Head) int { return strings.Compare(a.ID, b.ID) })
	return heads[:min(limit, len(heads))], nil
}

// Frames returns the next frames of a session's log after the one with that
// version, up to about maxBytes, and whether there are more. A damaged log is
// read as far as it is whole, and then gives its error.
func (p *Pipeline) Frames(ctx context.Context, name turn.Name, after uint64, maxBytes int) (frames []events.Frame, more bool, err error) {
	head, err := p.head(ctx, name)
	if err != nil {
		return nil, false, err
	}
	if after = max(after, head.Base); after >= head.Version {
		return nil, false, head.Err()
	}
	records, err := p.shard(head.Subject).Views.Records(name.Subject(), after, maxBytes)
	for i := 0; err == nil && i < len(records); i++ {
		var frame events.Frame
		frame, err = records[i].Decode()
		frames, after = append(frames, frame), frame.Version
	}
	return frames, after < head.Version || head.Damage != "", unavailable(err)
}

// AwaitFrame returns once the session's log has a frame after the one with that
// version, or is damaged.
func (p *Pipeline) AwaitFrame(ctx context.Context, name turn.Name, after uint64) error {
	subject := name.Subject()
	return p.shard(subject).await(ctx, subject, func(head *projections.Head) bool { return head.Version > after || head.Damage != "" })
}

// head returns a session's head, once the projections have all of its log.
func (p *Pipeline) head(ctx context.Context, name turn.Name) (head projections.Head, err error) {
	sh := p.shard(name.Subject())
	if err := sh.catchUp(ctx, name.Subject()); err != nil {
		return head, err
	}
	head, err = sh.Views.Head(name.Subject())
	if err == nil && !head.Exists() && head.Damage == "" {
		return head, notFound(name)
	}
	return head, unavailable(err)
}

func notFound(name turn.Name) error {
	return turn.Refuse(turn.CodeNotFound, "key", "no session has the key %q", name.Key)
}
