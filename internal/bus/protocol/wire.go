// Package protocol holds what both ends of the engine bus share: its subjects and
// messages, and the worker that runs a plugin, in its own process or in a gateway's.
//
// Each lifecycle point of each engine is a subject on a work queue in memory,
// pipeline.call.<queue>.<point>, with a consumer that the engine's workers pull
// from. Results and runtime requests go straight back to the calling host. The
// queue is not the truth: a call that it loses is made again from the log.
package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
)

// ProtocolVersion is the version of the messages on the bus.
const ProtocolVersion = 1

const (
	// StreamName is the work queue's.
	StreamName = "PIPELINE_CALLS"

	// AckWait is how long a worker may stay silent about a call. After that it is
	// taken for dead, and the call goes to another.
	AckWait       = 3 * time.Second
	progressEvery = AckWait / 4
	// ReconnectWait is the pause between attempts to reach the bus.
	ReconnectWait = 250 * time.Millisecond

	// maxMessageBytes bounds a message of any number of parts.
	maxMessageBytes = 256 << 20
)

// What a worker sends to a call's host subject: its result, and requests.
const (
	OpResult     = "result"
	OpParams     = "params"
	OpContext    = "context"
	OpTranscript = "transcript"
	OpCompact    = "compact"
	OpRewrite    = "rewrite"
	OpComplete   = "complete"
	OpMemory     = "memory"
	OpClaim      = "claim"
	OpLater      = "later"
)

// Call is a message on the work queue.
type Call struct {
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
	Context *ContextHead    `json:"context,omitempty"`
	Known   Known           `json:"known,omitzero"`
}

// ContextHead stands for a list of entries that the worker mostly has already.
// Two lists with one id agree as far as the shorter goes.
type ContextHead struct {
	ID     string `json:"id"`
	Length int    `json:"length"`
	// Tail holds the list's last entries.
	Tail []engine.Entry `json:"tail,omitempty"`
}

// ContextRequest asks for a call's context from an index on.
type ContextRequest struct {
	From int `json:"from"`
}

// Later answers [OpLater]. Host is as in [Call], for requests alone.
type Later struct {
	Host string `json:"host"`
}

// ContextPage answers a [ContextRequest].
type ContextPage struct {
	Entries []engine.Entry `json:"entries"`
}

// Answer is a call's result, or the response to a runtime request.
type Answer struct {
	Result json.RawMessage `json:"result,omitempty"`
	Error  *WireError      `json:"error,omitempty"`
}

// WireError is an error as it crosses the bus.
type WireError struct {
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

func (e *WireError) Error() string { return e.Message }
func (e *WireError) Unwrap() error { return namedErrors[e.Code] }

// EncodeAnswer writes err, or the result if there is none.
func EncodeAnswer(result any, err error) []byte {
	var text []byte
	if err == nil {
		text, err = jsonv1.Marshal(result)
	}
	if err == nil {
		return slices.Concat([]byte(`{"result":`), text, []byte("}"))
	}
	failure := &WireError{Message: err.Error()}
	for code, named := range namedErrors {
		if errors.Is(err, named) {
			failure.Code = code
		}
	}
	text, _ = json.Marshal(Answer{Error: failure}) // it holds only strings
	return text
}

var errNoAnswer = errors.New(`it has neither a "result" object nor an "error"`)

// DecodeAnswer also checks that the result has the required members.
func DecodeAnswer(text []byte, result any, required ...string) error {
	var a Answer
	err := jsonv1.Unmarshal(text, &a)
	switch {
	case err == nil && a.Error != nil:
		return a.Error
	case err == nil && (a.Result == nil || a.Result[0] != '{'):
		err = errNoAnswer
	case err == nil:
		err = jsonv1.Unmarshal(a.Result, result)
	}
	for _, name := range required {
		if err == nil && gjson.GetBytes(a.Result, name).Type == gjson.Null {
			err = fmt.Errorf("it has no %q", name)
		}
	}
	return Invalid(err)
}

// inOnePass decodes as encoding/json does, but without checking the whole text first.
var inOnePass = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// decodeFromHost is for a worker, which drops all of a message that has an error.
func decodeFromHost(text []byte, value any) error { return jsonv2.Unmarshal(text, value, inOnePass) }

// Invalid marks err, unless it is nil, as a fault in a result.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("invalid result: %w", err)
}
