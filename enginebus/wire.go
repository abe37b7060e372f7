// Package enginebus carries lifecycle calls between a host and its engines over
// NATS JetStream. It holds both ends: an engine's author needs only [Serve].
//
// Each lifecycle point of each engine is a subject on a work queue in memory,
// pipeline.call.<queue>.<point>, with a consumer that the engine's workers pull
// from. Results and runtime requests go straight back to the calling host. The
// queue is not the truth: a call that it loses is made again from the log.
package enginebus

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/quickjson"
)

// ProtocolVersion is the version of the messages on the bus.
const ProtocolVersion = 1

const (
	streamName = "PIPELINE_CALLS"

	// A worker that stays silent about a call for ackWait is taken for dead, and
	// the call goes to another.
	ackWait       = 3 * time.Second
	progressEvery = ackWait / 4
	// maxCallsInFlight bounds the unfinished calls of one lifecycle point.
	maxCallsInFlight = 8192

	// maxInlineBytes bounds a call's parameters and maxTailBytes its entries.
	// The worker fetches what is larger, in pages of maxPageBytes.
	maxInlineBytes = 256 << 10
	maxTailBytes   = 32 << 10
	maxPageBytes   = 256 << 10
	// maxMessageBytes bounds a message of any number of parts.
	maxMessageBytes = 256 << 20
	// maxDepth keeps what an engine sends shallow enough for the log to hold.
	maxDepth = 2000
)

// What a worker sends to a call's host subject: its result, and requests.
const (
	opResult     = "result"
	opParams     = "params"
	opContext    = "context"
	opTranscript = "transcript"
	opCompact    = "compact"
	opRewrite    = "rewrite"
	opComplete   = "complete"
	opMemory     = "memory"
)

// call is a message on the work queue.
type call struct {
	Version   int    `json:"v"`
	ID        string `json:"id"`
	Method    Method `json:"method"`
	SessionID string `json:"sessionId"`
	// Deadline is in Unix milliseconds.
	Deadline int64 `json:"deadline"`
	// Host is the subject prefix for the result and for runtime requests. Only
	// those who were given the call can know it.
	Host string `json:"host"`
	// Params is absent when it is too large, and then has to be fetched.
	Params  json.RawMessage `json:"params,omitempty"`
	Context *contextHead    `json:"context,omitempty"`
}

// contextHead stands for a list of entries that the worker mostly has already.
// Two lists with one id agree as far as the shorter goes.
type contextHead struct {
	ID     string `json:"id"`
	Length int    `json:"length"`
	// Tail holds the list's last entries.
	Tail []engine.Entry `json:"tail,omitempty"`
}

type contextRequest struct {
	From int `json:"from"`
}

type contextPage struct {
	Entries []engine.Entry `json:"entries"`
}

// answer is a call's result, or the response to a runtime request.
type answer struct {
	Result json.RawMessage `json:"result,omitempty"`
	Error  *wireError      `json:"error,omitempty"`
}

type wireError struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

// namedErrors keep their identity across the bus.
var namedErrors = map[string]error{
	"lease_ended":     engine.ErrLeaseEnded,
	"rewrite_refused": engine.ErrRewriteRefused,
	"model_failed":    engine.ErrModelFailed,
	"fence":           engine.ErrFence,
}

func (e *wireError) Error() string { return e.Message }
func (e *wireError) Unwrap() error { return namedErrors[e.Code] }

func encodeAnswer(result any, err error) []byte {
	var a answer
	if err == nil {
		a.Result, err = json.Marshal(result)
	}
	if err != nil {
		a = answer{Error: &wireError{Message: err.Error()}}
		for code, named := range namedErrors {
			if errors.Is(err, named) {
				a.Error.Code = code
			}
		}
	}
	text, _ := json.Marshal(a) // its parts are strings and checked JSON
	return text
}

// decodeAnswer also checks that the result has the required members.
func decodeAnswer(text []byte, result any, required ...string) error {
	var a answer
	err := quickjson.Unmarshal(text, &a)
	switch {
	case err == nil && a.Error != nil:
		return a.Error
	case err == nil && (a.Result == nil || a.Result[0] != '{'):
		err = errors.New(`it has neither a "result" object nor an "error"`)
	case err == nil:
		err = quickjson.Unmarshal(a.Result, result)
	}
	for _, name := range required {
		if err == nil && gjson.GetBytes(a.Result, name).Type == gjson.Null {
			err = fmt.Errorf("it has no %q", name)
		}
	}
	return invalid(err)
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("invalid result: %w", err)
}
