package handlers

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// HasReply reports whether a session of the tenant has a reply with that id.
func (p *Pipeline) HasReply(ctx context.Context, tenant, id string) (bool, error) {
	heads, err := p.withReply(ctx, tenant, id)
	return len(heads) > 0, err
}

// withReply returns the sessions that have a reply, which may be newer than the projections.
func (p *Pipeline) withReply(ctx context.Context, tenant, id string) (heads []projections.Head, _ error) {
	err := p.Seek(ctx, func() (found bool, err error) {
		heads, err = p.Marked(turn.NameMark(tenant, id))
		return len(heads) > 0, err
	})
	return heads, err
}

// references is what has been found of the replies that a request names.
type references struct {
	req     turn.Request
	client  Client
	replies map[string]engine.Message
	// earlier ends with the reply that the request goes on from, which the session with that key has.
	earlier turn.Earlier
	key     string
}

// resolve fills in the replies that a request only names. One that goes on from a reply, and
// names no session, gets that reply's.
func (p *Pipeline) resolve(ctx context.Context, req turn.Request, client Client) (turn.Request, error) {
	found := references{req: req, client: client, replies: map[string]engine.Message{}}
	if err := p.findReplies(ctx, &found); err != nil {
		return req, err
	}
	if req.Chat.Previous != "" && found.key == "" {
		return req, turn.Unresolved(req.Chat)
	}
	chat, problem := req.Chat.Referrer.Resolve(func(id string) (engine.Message, bool) {
		m, known := found.replies[id]
		return m, known
	}, found.earlier.Setup)
	if problem != nil {
		return req, problem
	}
	if req.Chat = chat; chat.Previous == "" {
		return req, nil
	}
	if req.Name.Key == "" {
		req.Name.Key, req.Found = found.key, &turn.Found{}
	}
	return req.After(found.earlier), nil
}

// findReplies looks in the session that the request names, and then in those that the index gives.
func (p *Pipeline) findReplies(ctx context.Context, found *references) error {
	name, tried := found.req.Name, map[string]bool{}
	if name.Key != "" {
		tried[name.Subject()] = true
		if err := p.takeReplies(ctx, name.Subject(), found); err != nil {
			return err
		}
	}
	caughtUp := false
	for _, id := range found.req.Chat.Referrer.IDs() {
		if _, known := found.replies[id]; known || len(tried) >= maxCandidates {
			continue
		}
		var heads []projections.Head
		var err error
		if caughtUp {
			heads, err = p.Marked(turn.NameMark(name.Tenant, id))
		} else {
			heads, err = p.withReply(ctx, name.Tenant, id)
			caughtUp = len(heads) == 0 // a search that finds nothing has waited for every write
		}
		if err != nil {
			return err
		}
		if heads = slices.DeleteFunc(heads, func(h projections.Head) bool { return tried[h.Subject] }); len(heads) == 0 {
			continue
		}
		latest := slices.MaxFunc(heads, func(a, b projections.Head) int { return a.Updated.Compare(b.Updated) })
		tried[latest.Subject] = true
		if err := p.takeReplies(ctx, latest.Subject, found); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline) takeReplies(ctx context.Context, subject string, found *references) error {
	return found.client.holding(subject, func() error {
		s := p.open(subject)
		defer s.Close()
		s.WantWhole()
		return s.View(ctx, found.take)
	})
}

// take notes the replies that a session has, of those that are still missing.
func (found *references) take(state *projections.Session) error {
	if err := state.Whole(); err != nil {
		return err
	}
	req := found.req
	for _, id := range req.Chat.Referrer.IDs() {
		reply := state.Named(turn.NameMark(req.Name.Tenant, id))
		if _, known := found.replies[id]; known || reply == nil {
			continue
		}
		found.replies[id] = *cmp.Or(reply.ForClient, &reply.Message)
		if id == req.Chat.Previous && reply.ID != "" {
			found.earlier, found.key = turn.EarlierThan(state, reply), state.Key
		}
	}
	return nil
}
