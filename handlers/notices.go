package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/projections"
)

// deliverNotices makes the calls that the engine is owed apart from commits, in
// order. The caller holds the turn lock.
func (s *session) deliverNotices(ctx context.Context, e serving) error {
	var notices []events.Notice
	var reading sessions.Guard
	s.Read(func(state *projections.Session) { notices, reading.SessionID = state.Notices, state.ID })
	for _, notice := range notices {
		if notice.Engine != e.ID() || s.p.WhyGiveUp(notice) != "" {
			continue
		}
		if method := protocol.Method(notice.Method); e.Has(method) {
			params, rt := notice.Params, s.lend(e, reading)
			if !e.accepts(engine.ParamSessionKey) {
				params = params.With("sessionKey", "")
			}
			if rt.tenant != "" {
				params = params.With("tenant", engine.JSONString(rt.tenant))
			}
			rt.notice = notice.ID
			if err := rt.call(ctx, method, params, nil, &struct{}{}); err != nil {
				return err
			}
		}
		if err := s.Record(ctx, reading, &events.NoticeSettled{Notice: notice.ID}); err != nil {
			return err
		}
	}
	return nil
}
