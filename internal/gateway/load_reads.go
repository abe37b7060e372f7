package gateway

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/share"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// memoryPerFrameByte is for frames that are copied, decoded and sent as events.
	memoryPerFrameByte = 8
	// A live tail that finds no room asks again after tailRetry.
	tailRetry = 200 * time.Millisecond
)

// meterReads has a request count the copies that it makes of a log, on top of its session.
func (g *Gateway) meterReads(r *http.Request) *http.Request {
	l, isBounded := r.Context().Value(loadKey{}).(*load)
	if !isBounded {
		return r // a live tail has its own meter
	}
	return r.WithContext(sessions.Metered(r.Context(), sessions.Meter{
		Session: func(subject string) error {
			weight, loading := g.weigh(subject)
			return g.holdMemory(r, l.sessions+weight+loading)
		},
		Frames: func(bytes int) error { return g.holdMemory(r, bytes*memoryPerFrameByte) },
	}))
}

// awaitFrames makes room for a live tail's next frames. It waits where a request would be refused.
func (g *Gateway) awaitFrames(ctx context.Context, claim *share.Claim, bytes int) error {
	for {
		err := claim.Raise(ctx, bytes*memoryPerFrameByte, g.limits.Load().InflightMemory)
		if !errors.Is(err, share.ErrFull) {
			return err
		}
		if err := work.Sleep(ctx, tailRetry); err != nil {
			return err
		}
	}
}
