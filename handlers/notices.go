package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// deliverNotices makes the calls that the engine is owed apart from commits, in
// order. The caller holds the turn lock, unless it is [Pipeline.lastCall].
func (s *session) deliverNotices(ctx context.Context, e serving) error {
	var notices []events.Notice
	var reading sessions.Guard
	s.Read(func(state *projections.Session) { notices, reading.SessionID = state.Notices, state.ID })
	for _, notice := range notices {
		if notice.Engine != e.ID() || s.p.WhyGiveUp(notice) != "" {
			continue
		}
		if e.Has(protocol.Method(notice.Method)) {
			if err := s.lend(e, reading).notify(ctx, notice); err != nil {
				return err
			}
		}
		if err := s.Record(ctx, reading, &events.NoticeSettled{Notice: notice.ID}); err != nil {
			return err
		}
	}
	return nil
}

func (rt *runtime) notify(ctx context.Context, notice events.Notice) error {
	params := notice.Params
	if notice.Child != "" {
		child, err := rt.p.asChild(ctx, rt.tenant, notice.Child, turn.ChildOf(notice))
		if err != nil {
			return err
		}
		var due bool
		if params, due = turn.WithChild(notice, child); !due {
			return nil
		}
	}
	if !rt.engine.accepts(engine.ParamSessionKey) {
		params = params.With("sessionKey", "")
	}
	if rt.tenant != "" {
		params = params.With("tenant", engine.JSONString(rt.tenant))
	}
	rt.notice = notice
	return rt.call(ctx, protocol.Method(notice.Method), params, nil, &struct{}{})
}
