package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/turnpipe/turnpipe/internal/turn"
)

const (
	// A history that has just outgrown max-request-bytes is read to its end, up to drainBytes more
	// and for drainTimeout. A client that is cut off while it sends never reads why.
	drainBytes   = 32 << 20
	drainTimeout = 5 * time.Second
)

// tooLong tells a client in its API's own words that its history is, since agents compact on those.
func tooLong(cause error) error {
	return refuse(http.StatusBadRequest, string(turn.CodeOverflow), "messages",
		"Context length exceeded: the input exceeds the context window that this gateway can take, since %v. Compact the conversation, or send only its latest messages", cause)
}

// asOverflow takes a failure to read a chat request, and what had been read. A body that is too large
// and holds a reply is a history, which its client can shorten. A single message is just too large.
func (g *Gateway) asOverflow(w http.ResponseWriter, r *http.Request, read []byte, err error) error {
	most := int64(g.limits.Load().RequestBytes) + drainBytes
	if e, refused := errors.AsType[*apiError](err); !refused || e.status != http.StatusRequestEntityTooLarge || r.ContentLength > most {
		return err
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTimeout)) // a writer without deadlines is a test's
	var finder replyFinder
	_, _ = io.CopyN(&finder, io.MultiReader(bytes.NewReader(read), r.Body), most) // what did come is enough to judge by
	if finder.found {
		return tooLong(err)
	}
	return err
}

// replyFinder looks in JSON text for the assistant's role, or for the id of a call, which in the Responses
// API has no role. Inside a string their quotes would be escaped.
type replyFinder struct {
	found bool
	tail  []byte
}

func (f *replyFinder) Write(text []byte) (int, error) {
	const role = `"assistant"`
	f.tail = append(f.tail, text...)
	f.found = f.found || bytes.Contains(f.tail, []byte(role)) || bytes.Contains(f.tail, []byte(`"call_id"`))
	f.tail = f.tail[:copy(f.tail, f.tail[max(0, len(f.tail)-len(role)):])]
	return len(text), nil
}
