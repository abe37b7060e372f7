package gateway

import (
	"fmt"
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// eventStream writes server-sent events. Its headers go with the first.
type eventStream struct {
	w       http.ResponseWriter
	started bool
}

// data sends one event, whose text must be a single line.
func (s *eventStream) data(text []byte) error {
	return s.write(slices.Concat([]byte("data: "), text, []byte("\n\n")))
}

// events sends a model's, in one write.
func (s *eventStream) events(events ...wire.Event) error {
	var lines []byte
	for _, e := range events {
		switch {
		case e.Data == "":
			lines = append(lines, ": keep-alive\n\n"...)
		case e.Name == "":
			lines = fmt.Appendf(lines, "data: %s\n\n", e.Data)
		default:
			lines = fmt.Appendf(lines, "event: %s\ndata: %s\n\n", e.Name, e.Data)
		}
	}
	return s.write(lines)
}

func (s *eventStream) write(lines []byte) error {
	if !s.started {
		s.started = true
		s.w.Header().Set("Content-Type", "text/event-stream")
		s.w.Header().Set("Cache-Control", "no-cache")
		s.w.Header().Set("X-Accel-Buffering", "no")
	}
	_, err := timedWriter{s.w}.Write(lines)
	if err == nil {
		err = http.NewResponseController(s.w).Flush()
	}
	if err != nil {
		return refuse(statusClientGone, "cancelled", "", "the client stopped reading its stream: %v", err)
	}
	return nil
}

// endWith reports err inside the stream if that has begun, and otherwise returns it.
func (g *Gateway) endWith(s *eventStream, r *http.Request, err error) error {
	if err == nil || !s.started {
		return err
	}
	failure := g.describe(r, err)
	noteStatus(trace.SpanFromContext(r.Context()), failure.status)
	_ = s.data(failure.body()) // if this fails too, the missing end marker tells the client
	return nil
}
