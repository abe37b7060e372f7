package gateway

import (
	"bytes"
	"io"
	"net/http"

	"github.com/turnpipe/turnpipe/internal/resent"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// What a body costs in memory, in bytes and with its garbage. These are rounded from the peak
// resident size of a gateway that serves one large request, in the API where that is highest. A message
// counts for more than that, so that what is left while the model answers covers its entry.
const (
	// memoryPerHeldByte is for a body that is only read and passed on.
	memoryPerHeldByte = 3
	// The rest are for one that is parsed, written to the log and rendered as a prompt.
	memoryPerByte    = 16
	memoryPerValue   = 32
	memoryPerObject  = 1500
	memoryPerMessage = 8000
	// messageDepth is how deep a message lies: in an array, in the request.
	messageDepth = 3
	// waitingDivisor leaves the part that stays in use while the model answers.
	waitingDivisor = 3
)

// scale weighs JSON that is written to it, in any pieces, without parsing it. The text need
// not be valid. Its zero value is ready.
type scale struct {
	weight, objects, depth int
	// escaped says that the last piece ended with a backslash that applies to the next byte.
	inString, escaped bool
}

func (s *scale) add(text []byte) {
	s.weight += len(text) * memoryPerByte
	for len(text) > 0 {
		if s.inString {
			text = s.skipString(text)
			continue
		}
		switch text[0] {
		case '"':
			s.inString = true
		case ',':
			s.weight += memoryPerValue
		case '[':
			s.depth++
			s.weight += memoryPerValue
		case '{':
			s.objects++
			s.depth++
			if s.depth <= messageDepth {
				s.weight += memoryPerMessage
			} else {
				s.weight += memoryPerObject
			}
		case ']', '}':
			s.depth--
		}
		text = text[1:]
	}
}

// weighPiece is for [resent.NewCache].
func weighPiece(piece []byte, depth int) resent.Weight {
	s := scale{depth: depth}
	s.add(piece)
	return resent.Weight{Memory: s.weight, Objects: s.objects}
}

// skipString returns what follows the next quote, which may be an escaped one.
func (s *scale) skipString(text []byte) (rest []byte) {
	inside, rest, hasQuote := bytes.Cut(text, []byte(`"`))
	if end := bytes.IndexByte(inside, '\n'); end >= 0 { // an import passes over a broken line, and reads the next
		*s = scale{weight: s.weight, objects: s.objects}
		return text[end+1:]
	}
	backslashes := len(inside) - len(bytes.TrimRight(inside, `\`))
	if s.escaped && backslashes == len(inside) {
		backslashes++
	}
	isEscaped := backslashes%2 == 1
	s.inString, s.escaped = !hasQuote || isEscaped, !hasQuote && isEscaped
	return rest
}

// holdWeight makes room for what a scale has weighed, of a text whose size has that limit and setting.
// A request that is alone may weigh more than the pool, so its objects have a limit as well: the
// smallest would otherwise cost a hundred times their size. No conversation has nearly as many.
func (g *Gateway) holdWeight(r *http.Request, s *scale, maxBytes int, setting string) error {
	const bytesPerObject, leastObjects = 64, 1 << 19
	if most := max(maxBytes/bytesPerObject, leastObjects); s.objects > most {
		return refuse(http.StatusRequestEntityTooLarge, string(turn.CodeTooLarge), "body",
			"the body has more than the limit of %d JSON objects, such as messages and their parts (one for each %d bytes of %s)", most, bytesPerObject, setting)
	}
	l := loadOf(r)
	l.body = s.weight
	if err := g.checkFits(l); err != nil {
		return err
	}
	return g.holdMemory(r, s.weight)
}

// weighedReader holds the memory for an imported text, which is parsed as it is read.
type weighedReader struct {
	io.Reader
	gateway *Gateway
	request *http.Request
	scale   scale
}

func (w *weighedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.scale.add(p[:n])
	if full := w.gateway.holdWeight(w.request, &w.scale, w.gateway.limits.Load().ImportBytes, "max-import-bytes"); full != nil {
		return 0, full
	}
	return n, err
}
