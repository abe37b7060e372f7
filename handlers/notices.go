package handlers

import (
	"context"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/projections"
)

// maxNoticeAge is how long a notice waits for an engine that is not there.
const maxNoticeAge = 30 * 24 * time.Hour

func noticeAge(n events.Notice) time.Duration {
	id, _ := ulid.Parse(n.ID)
	return time.Since(id.Timestamp())
}

// hopeless returns why a notice should be given up, if it should.
func hopeless(n events.Notice) string {
	switch {
	case n.Failures >= maxFailures:
		return "the engine failed in it three times"
	case noticeAge(n) > maxNoticeAge:
		return "the engine was not there for 30 days"
	}
	return ""
}

// deliverNotices makes the calls that the engine is owed apart from commits, in
// order. The caller has the floor.
func (s *session) deliverNotices(ctx context.Context, e serving) error {
	var notices []events.Notice
	var reading hold
	s.read(func(state *projections.Session) { notices, reading.sessionID = state.Notices, state.ID })
	for _, notice := range notices {
		if notice.Engine != e.ID() || hopeless(notice) != "" {
			continue
		}
		if method := protocol.Method(notice.Method); e.Has(method) {
			params, rt := notice.Params, s.lend(e, reading)
			if !e.accepts(engine.ParamSessionKey) {
				params = params.With("sessionKey", "")
			}
			rt.notice = notice.ID
			if err := rt.call(ctx, method, params, nil, &struct{}{}); err != nil {
				return err
			}
		}
		if err := s.record(ctx, reading, &events.NoticeSettled{Notice: notice.ID}); err != nil {
			return err
		}
	}
	return nil
}
