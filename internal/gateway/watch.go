package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/turnpipe/turnpipe/internal/sessions"
)

const watchRoute = "/api/v1/events"

// watch streams the events of all of the caller's sessions, from now on.
func (g *Gateway) watch(w http.ResponseWriter, r *http.Request) error {
	stream := &eventStream{w: w}
	return g.endWith(stream, r, g.asTail(r, func(ctx context.Context) error {
		tenant := callerOf(r).tenant
		follow, err := g.Pipeline.Watch(ctx, tenant, func(ctx context.Context, bytes int) (func(), error) {
			claim := g.pools.memory.Claim(tenant)
			return claim.Release, g.awaitFrames(ctx, claim, bytes)
		})
		if err != nil {
			return err
		}
		changes, ended := make(chan sessions.Change), make(chan error, 1)
		go func() { ended <- follow(changes) }()
		quiet := time.Tick(keepAlive)
		for err = stream.write([]byte(comment)); err == nil; {
			select {
			case change := <-changes:
				if err = g.stillAllowed(r); err == nil {
					err = sendChange(stream, change)
				}
				change.Release()
			case <-quiet:
				err = stream.write([]byte(comment))
			case err = <-ended:
			}
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // that is how a tail ends
		}
		return err
	}))
}

func sendChange(stream *eventStream, change sessions.Change) error {
	for _, e := range eventsOf(change.Frame) {
		e.Session = change.Key
		text, err := marshal(e)
		if err == nil {
			err = stream.data(text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
