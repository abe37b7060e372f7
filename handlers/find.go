package handlers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// autoPrefix starts the key of a session that no id names.
	autoPrefix = "auto"
	// maxCandidates bounds the sessions that are loaded to find one request's.
	maxCandidates = 32
)

// find returns the request with the session that its history belongs to, or with a key for a new
// one. It looks among the children of the request's parent, if it has one. It writes nothing.
func (p *Pipeline) find(ctx context.Context, req turn.Request, client Client) (turn.Request, error) {
	scope := req.Parent
	clues := req.Clues(scope)
	head, err := p.byTips(clues)
	// The reply that the request goes on from may be newer than the projections. So may be the
	// step that has overtaken a request which was found before.
	if err == nil && (head == nil && len(clues.Tips) > 0 || req.Found != nil) {
		err = p.Seek(ctx, func() (found bool, err error) {
			head, err = p.byTips(clues)
			return head != nil, err
		})
	}
	if err == nil && head == nil {
		head, err = p.byLikeness(ctx, req, client, clues)
	}
	if err != nil {
		return req, err
	}
	req.Found = &turn.Found{Scope: scope}
	switch {
	case head != nil:
		req.Name.Key, req.Found.Tips = head.Key, head.Tips
	case req.Key == "":
		req.Name.Key = turn.NewKey(cmp.Or(scope, autoPrefix), p.NewID())
	default:
		req.Found.Began = clues.Began
		req.Name.Key, err = p.keyOfFirstRequest(ctx, req)
	}
	return req, err
}

// keyOfFirstRequest returns the key of the session that a keyed request has begun, or is to begin.
//
// The conversations that use one idempotency key take a row of session keys in turn. So a request
// and its retry meet in one log even if they run at once, and no key is made from a message.
func (p *Pipeline) keyOfFirstRequest(ctx context.Context, req turn.Request) (_ string, err error) {
	key := func(place int) string {
		return turn.NewKey(cmp.Or(req.Found.Scope, autoPrefix), fmt.Sprint(place, " ", req.Key))
	}
	subject := func(place int) string { return events.Subject(req.Name.Tenant, key(place)) }
	isEmpty := func(head projections.Head, readErr error) bool {
		err = cmp.Or(err, readErr)
		return !head.Exists() && head.Base == 0 && head.Damage == ""
	}
	// The projections may lack a conversation that has come and gone, whose tombstone would refuse the request.
	isFree := func(place int) bool {
		return isEmpty(p.Head(subject(place))) && isEmpty(p.LatestHead(ctx, subject(place)))
	}
	end := 1
	for !isFree(end - 1) {
		end *= 2
	}
	free := sort.Search(end-1, isFree)
	// This comes second, so that it sees whatever has taken the places before the free one.
	begun, markErr := p.Marked(req.Found.Began)
	if len(begun) > 0 {
		return begun[0].Key, nil
	}
	// Nothing tells a deleted conversation's retry from a new conversation. While it may be a retry,
	// and no two have used the idempotency key, the tombstone gets to refuse it.
	first, headErr := p.Head(subject(0))
	if free == 1 && !first.Exists() && first.Damage == "" && p.MayBeRetried(first.Updated) {
		free = 0
	}
	return key(free), cmp.Or(err, markErr, headErr)
}

// marked returns the sessions that have had a mark, or only those that have it as a tip now.
func (p *Pipeline) marked(mark string, asTip bool) ([]projections.Head, error) {
	heads, err := p.Marked(mark)
	return slices.DeleteFunc(heads, func(h projections.Head) bool { return asTip && !slices.Contains(h.Tips, mark) }), err
}

// byTips chooses at random among sessions that are the same so far, so that their clients
// seldom queue for one. A client that loses such a race looks again.
func (p *Pipeline) byTips(clues turn.Clues) (*projections.Head, error) {
	for i, tip := range append(slices.Clip(clues.Tips), clues.Unanswered) {
		heads, err := p.marked(tip, true)
		if err != nil {
			return nil, err
		}
		if i == len(clues.Tips) {
			heads = slices.DeleteFunc(heads, func(h projections.Head) bool { return h.Step.ID != "" && !p.isCompacting(h) })
		}
		if len(heads) > 0 {
			return &heads[p.Pick(len(heads))], nil
		}
	}
	return nil, nil
}

// isCompacting reports whether a session's step waits for a summary. The same request again is then its
// client's retry: a history that long is no opening which two conversations share.
func (p *Pipeline) isCompacting(head projections.Head) (compacting bool) {
	s := p.open(head.Subject)
	defer s.Close()
	s.Read(func(*projections.Session) { compacting = s.Memo.Compacting })
	return compacting
}

// byLikeness compares the history with the sessions that have its latest known reply. If two
// fit equally well and it would take either off its branch, it belongs to neither.
func (p *Pipeline) byLikeness(ctx context.Context, req turn.Request, client Client, clues turn.Clues) (best *projections.Head, _ error) {
	bestRank, tied, tried := 0, false, map[string]bool{}
	consider := func(mark string, asTip bool) error {
		heads, err := p.marked(mark, asTip)
		slices.SortFunc(heads, func(a, b projections.Head) int { return b.Updated.Compare(a.Updated) })
		for i := 0; err == nil && i < len(heads) && len(tried) < maxCandidates; i++ {
			if tried[heads[i].Subject] {
				continue
			}
			tried[heads[i].Subject] = true
			var rank turn.Likeness
			rank, err = p.likeness(ctx, req, client, &heads[i])
			if rank.Rank > bestRank {
				best, bestRank, tied = &heads[i], rank.Rank, false
			} else if rank.Rank == bestRank && !rank.Continues {
				tied = true
			}
		}
		return err
	}
	for _, mark := range clues.Trail() {
		if err := consider(mark, false); err != nil {
			return nil, err
		}
	}
	if best == nil {
		for _, mark := range clues.Summary() {
			if err := consider(mark, true); err != nil {
				return nil, err
			}
		}
	}
	if tied {
		return nil, nil
	}
	return best, nil
}

// likeness brings head up to date with the session that it has judged.
func (p *Pipeline) likeness(ctx context.Context, req turn.Request, client Client, head *projections.Head) (likeness turn.Likeness, _ error) {
	err := client.holding(head.Subject, func() error {
		s := p.open(head.Subject)
		defer s.Close()
		return s.Glance(ctx, func(state *projections.Session) error {
			if err := req.Within(state); err != nil {
				return err
			}
			*head, likeness = state.Head, req.Likeness(state)
			return nil
		})
	})
	if projections.IsStopped(err) {
		return likeness, nil
	}
	return likeness, err
}
