package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
)

const (
	eventsRoute = "/api/v1/sessions/{key}/events"
	maxTails    = 256
	// A quiet tail sends a comment every keepAlive, so that proxies leave it open.
	keepAlive = 15 * time.Second
	comment   = ":\n\n"
)

// event is an event of the log, with the frame that holds it.
type event struct {
	ID    string      `json:"id"`
	Type  string      `json:"type"`
	Time  time.Time   `json:"time"`
	Frame uint64      `json:"frame"`
	Epoch uint64      `json:"epoch"`
	Data  events.Data `json:"data"`
	// Session is set where the events are those of several.
	Session string `json:"session,omitempty"`
}

func eventsOf(frame events.Frame) (list []event) {
	for _, e := range frame.Events {
		list = append(list, event{ID: e.ID, Type: e.Type(), Time: e.Time(), Frame: frame.Version, Epoch: frame.Epoch, Data: e.Data})
	}
	return list
}

// listEvents never parts a frame, so a page may pass its limit. The cursor is the
// last frame's number.
func (g *Gateway) listEvents(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	cursor, limit, err := readPaging(r)
	if err != nil {
		return err
	}
	resumed := r.Header.Get("Last-Event-ID")
	after, err := strconv.ParseUint(cmp.Or(resumed, cursor, "0"), 10, 63)
	switch {
	case err != nil && resumed != "":
		return invalid("Last-Event-ID", "Last-Event-ID must be an id that this session's live tail has sent")
	case err != nil:
		return badCursor()
	}
	if _, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("follow"), "false")); err != nil {
		return invalid("follow", "follow must be true or false")
	}
	if wantsTail(r) {
		stream := &eventStream{w: w}
		return g.endWith(stream, r, g.asTail(r, func(ctx context.Context) error { return g.tail(ctx, r, stream, name, after) }))
	}

	frames, more, err := g.Pipeline.Frames(r.Context(), name, after, maxPageBytes)
	if err != nil {
		return err
	}
	page := newPage[event]()
	for ; len(frames) > 0 && len(page.Data) < limit; frames = frames[1:] {
		page.Data, after = append(page.Data, eventsOf(frames[0])...), frames[0].Version
	}
	if more || len(frames) > 0 {
		page.Next = strconv.FormatUint(after, 10)
	}
	return sendJSON(w, page)
}

func wantsTail(r *http.Request) bool {
	follow, _ := strconv.ParseBool(r.URL.Query().Get("follow"))
	return follow || strings.HasPrefix(r.Header.Get("Accept"), "text/event-stream")
}

// asTail counts follow among the live tails. Its context ends when the client or the gateway goes.
func (g *Gateway) asTail(r *http.Request, follow func(context.Context) error) error {
	place := g.pools.tails.Claim(callerOf(r).tenant)
	defer place.Release()
	if place.Raise(r.Context(), 1, maxTails) != nil {
		return refuse(http.StatusTooManyRequests, "too_many_tails", "", "the gateway already has the limit of %d live tails", maxTails)
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(g.draining, cancel)()
	return follow(ctx)
}

// stillAllowed is for a request that may outlast its token.
func (g *Gateway) stillAllowed(r *http.Request) error {
	if token, known := g.authenticate(r); !known || !token.admin && token.tenant != callerOf(r).tenant {
		return unknownToken()
	}
	return nil
}

// tail streams the log from after a frame.
func (g *Gateway) tail(ctx context.Context, r *http.Request, stream *eventStream, name turn.Name, after uint64) error {
	claim := g.pools.memory.Claim(name.Tenant)
	defer claim.Release()
	metered := sessions.Metered(ctx, sessions.Meter{Frames: func(bytes int) error { return g.awaitFrames(ctx, claim, bytes) }})
	for ctx.Err() == nil {
		frames, _, err := g.Pipeline.Frames(metered, name, after, maxPageBytes)
		if err := g.stillAllowed(r); err != nil {
			return err
		}
		lines := []byte(comment)
		for i := 0; err == nil && i < len(frames); i++ {
			lines, err = appendFrame(lines, frames[i])
			after = frames[i].Version
		}
		if err == nil {
			err = stream.write(lines)
		}
		claim.Release()
		if err == nil {
			quiet, stop := context.WithTimeout(ctx, keepAlive)
			err = g.Pipeline.AwaitFrame(quiet, name, after)
			stop()
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return nil
}

// appendFrame puts the id on a frame's last event, so a client resumes at a whole frame.
func appendFrame(lines []byte, frame events.Frame) ([]byte, error) {
	for i, e := range eventsOf(frame) {
		text, err := marshal(e)
		if err != nil {
			return nil, err
		}
		if i == len(frame.Events)-1 {
			lines = fmt.Appendf(lines, "id: %d\n", frame.Version)
		}
		lines = fmt.Appendf(lines, "data: %s\n\n", text)
	}
	return lines, nil
}
