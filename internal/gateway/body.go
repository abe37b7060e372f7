package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/resent"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// A client gets readTimeout to send its body, and writeTimeout to take each write.
const (
	readTimeout  = 5 * time.Minute
	writeTimeout = time.Minute
)

const (
	// firstBufferBytes is the most that is allocated for a body before any of it has come.
	firstBufferBytes = 32 << 10
	// maxWindowBytes is the most that HTTP allows zstd.
	maxWindowBytes = 8 << 20
)

// readBody is [Gateway.readJSON] for a body that will be parsed. It holds the memory for that.
func (g *Gateway) readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := g.readJSON(w, r)
	if err != nil {
		return body, err
	}
	return body, g.holdParsing(r, body, resent.Weight{})
}

// holdParsing makes room for a body, of which a part with that weight has been left out.
func (g *Gateway) holdParsing(r *http.Request, body []byte, leftOut resent.Weight) error {
	s := scale{weight: leftOut.Memory, objects: leftOut.Objects}
	s.add(body)
	return g.holdWeight(r, &s, g.limits.Load().RequestBytes, "max-request-bytes")
}

// readJSON is [Gateway.readBytes] for a body of JSON.
func (g *Gateway) readJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := g.readBytes(w, r)
	if err == nil {
		err = g.checkDepth(body)
	}
	return withoutBOM(body), err
}

func (g *Gateway) checkDepth(body []byte) error {
	if limit := g.limits.Load().JSONDepth; wire.Depth(body) > limit {
		return invalid("body", "the body's JSON nests deeper than the limit of %d levels (max-json-depth)", limit)
	}
	return nil
}

func withoutBOM(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\uFEFF")) }

// readBytes returns the request's body, within the limits. Of one that is too large it returns what it has read.
func (g *Gateway) readBytes(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	tooLarge := func() error {
		return refuse(http.StatusRequestEntityTooLarge, string(turn.CodeTooLarge), "body",
			"the request is larger than the limit of %d bytes (max-request-bytes)", g.limits.Load().RequestBytes)
	}
	if r.ContentLength > int64(g.limits.Load().RequestBytes) {
		return nil, tooLarge()
	}
	encoding := r.Header.Get("Content-Encoding")
	if encoding != "" && encoding != "identity" && encoding != "zstd" {
		return nil, refuse(http.StatusUnsupportedMediaType, string(turn.CodeInvalid), "Content-Encoding",
			"the Content-Encoding %q is not supported: send the body uncompressed, or with zstd", encoding)
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readTimeout)) // a writer without deadlines is a test's
	body, err := g.readAll(w, r, r.Body, r.ContentLength)
	if err == nil && encoding == "zstd" { // as Codex sends to a subscription's backend
		body, err = g.unpack(w, r, body)
	}
	if full, refused := errors.AsType[*apiError](err); refused {
		return nil, full
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return body, tooLarge()
	}
	if err != nil {
		return nil, invalid("body", "the body could not be read: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

// readAll reads up to the limit on a request, and counts what it has read. The length is -1 if none was declared.
func (g *Gateway) readAll(w http.ResponseWriter, r *http.Request, from io.Reader, length int64) ([]byte, error) {
	limit := int64(g.limits.Load().RequestBytes)
	from = meteredReader{http.MaxBytesReader(w, io.NopCloser(from), limit), g, r}
	if length < 0 {
		length = limit
	}
	var body []byte
	for {
		if len(body) == cap(body) { // the byte after the length shows where the body ends
			body = slices.Grow(body, min(max(3*len(body), firstBufferBytes), max(int(length)-len(body), 0)+1))
		}
		n, err := from.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if err == io.EOF { // a wrapped one means that the body was cut short
			return body, nil
		}
		if err != nil {
			return body, err
		}
	}
}

// unpack takes a body that has all come, so that a slow upload holds no decoder.
func (g *Gateway) unpack(w http.ResponseWriter, r *http.Request, packed []byte) ([]byte, error) {
	if err := g.holdMemory(r, len(packed)*memoryPerHeldByte+maxWindowBytes); err != nil {
		return nil, err
	}
	// Its options are constants.
	unpacked, _ := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
	defer unpacked.Close()
	return g.readAll(w, r, unpacked, -1)
}

func parseObject(body []byte) (engine.JSON, error) {
	j, err := engine.ParseJSON(body)
	switch {
	case err != nil:
		return "", invalid("body", "the body is not valid JSON: %v", err)
	case !j.IsObject():
		return "", invalid("body", "the body must be a JSON object")
	}
	return j, nil
}

// readParams decodes the body into a struct. No body is an empty object. Unknown
// fields are ignored, so that a host written for a later release still works.
func (g *Gateway) readParams(w http.ResponseWriter, r *http.Request, params any) error {
	body, err := g.readBody(w, r)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	err = json.Unmarshal(body, params)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		kinds := map[reflect.Kind]string{reflect.Int: "a whole number", reflect.Slice: "an array", reflect.Bool: "true or false"}
		wanted, named := kinds[wrong.Type.Kind()]
		if !named {
			wanted = "a " + strings.ReplaceAll(wrong.Type.Kind().String(), "struct", "JSON object")
		}
		return invalid(wrong.Field, "%s must be %s", wrong.Field, wanted)
	}
	if err != nil {
		_, err = parseObject(body)
	}
	return err
}

func sendJSON(w http.ResponseWriter, value any) error {
	text, err := marshal(value)
	if err == nil {
		send(w, http.StatusOK, text)
	}
	return err
}

// send ignores a failed write: there is nobody left to tell.
func send(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = timedWriter{w}.Write(body)
}

// timedWriter keeps a client that stops reading from holding its session for ever.
type timedWriter struct{ http.ResponseWriter }

func (w timedWriter) Write(data []byte) (written int, err error) {
	const pieceBytes = 1 << 20
	for written < len(data) && err == nil {
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout))
		var n int
		n, err = w.ResponseWriter.Write(data[written:min(len(data), written+pieceBytes)])
		written += n
	}
	return written, err
}

// Unwrap is for [http.ResponseController].
func (w timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func marshal(value any) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}
