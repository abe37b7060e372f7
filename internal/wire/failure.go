package wire

import (
	"fmt"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// Kind says what a failure means, whatever status it came under.
type Kind string

// The kinds of failure.
const (
	// KindOverflow means that a prompt with fewer tokens would be accepted.
	KindOverflow Kind = "overflow"
	// KindTooLarge means that a request with fewer bytes would be accepted.
	KindTooLarge Kind = "too_large"
	// KindUnreachable means that no response began.
	KindUnreachable Kind = "unreachable"
	// KindCut means that the reply ended early or could not be understood.
	KindCut Kind = "cut"
	// KindForgotten means that the thread which a request continues is gone, or is not as
	// we left it, so that the whole context would be accepted.
	KindForgotten Kind = "forgotten"
	// KindRefused is every other error, rate limits and output caps included.
	KindRefused Kind = "refused"
)

// Failure is a failed call. Its text is safe to log and to show to a client.
type Failure struct { //nolint:errname // it is what a model call came to, as a reply is
	Kind  Kind
	Cause Cause
	// Status is the one to give our client: the upstream's 4xx or 5xx, 504
	// after silence, 429 for an account's limit under 200, and otherwise 502.
	Status int
	// Message is never empty. The others are the upstream's, where it gave them.
	Message, Type, Code, Param, RetryAfter string
	// Limit and PromptTokens are the window and the prompt's size as an
	// overflow error names them, else 0. PromptTokens leaves out the room
	// reserved for output, so it can be below Limit.
	Limit, PromptTokens int
	// PromptAtLeast says that PromptTokens is only a lower bound: vLLM stops counting at the
	// first token that does not fit.
	PromptAtLeast bool
	// Allowed and Requested are the tokens that a [CauseOutputCap] or a [CauseCeiling]
	// names, else 0.
	Allowed, Requested int
	// Field is the one that a [CauseField] names.
	Field Refusals
	// Original is the error as it came, if it is JSON of a modest size, and API names the backend's. InStream
	// says that it came under 200.
	Original engine.JSON
	API      string
	InStream bool
	// Wait is how long the upstream asks to be left alone, or 0.
	Wait time.Duration
	// RequestID is as in [Reply].
	RequestID string
}

func (e *Failure) Error() string { return e.Message }

// Cause says why a call of [KindRefused] was refused, where that is known.
type Cause string

// The causes.
const (
	// CauseRateLimit and CauseOverloaded mean that the same request may be accepted later.
	CauseRateLimit  Cause = "rate_limit"
	CauseOverloaded Cause = "overloaded"
	// CauseCacheFull means that the server's other requests hold the cache that this one needs.
	CauseCacheFull Cause = "cache_full"
	// CauseQuota means that the account has run out, of money or of a day's allowance.
	CauseQuota Cause = "quota"
	// CauseCeiling means that this one request is more than the account may send at once.
	CauseCeiling Cause = "request_ceiling"
	// CauseOutputCap means that a lower cap on the reply would be accepted, and no shorter prompt would.
	CauseOutputCap Cause = "output_cap"
	// CauseSignature means that reasoning in the prompt does not have a signature that the model accepts.
	CauseSignature Cause = "signature"
	// CauseReasoning means that the model does not take its earlier reasoning back.
	CauseReasoning Cause = "reasoning"
	// CauseImage means that the model cannot take one of the prompt's images, or so many.
	CauseImage Cause = "image"
	// CauseAttachment is the same for a file, a recording or the like.
	CauseAttachment Cause = "attachment"
	// CauseField means that the model does not take one of the request's fields, which it can do without.
	CauseField Cause = "field"
)

// Passing reports whether waiting can help.
func (c Cause) Passing() bool {
	return c == CauseRateLimit || c == CauseOverloaded || c == CauseCacheFull
}

// Failf returns a failure that the gateway noticed, not one that the upstream reported.
func Failf(kind Kind, format string, args ...any) *Failure {
	const badGateway = 502
	return &Failure{Kind: kind, Status: badGateway, Message: fmt.Sprintf(format, args...)}
}

// Cutf returns a failure of [KindCut]. The format goes on from "the upstream's reply".
func Cutf(format string, args ...any) *Failure {
	return Failf(KindCut, "the upstream's reply "+format, args...)
}

// ReportedError is an error that came inside a reply. An API's package only finds it: the
// backend says what it means, since providers' wordings do not follow their APIs.
type ReportedError struct {
	// Status is the one that the error stands for, or 0 if its API does not say.
	Status int
	Body   string
}

func (e *ReportedError) Error() string { return e.Body }
