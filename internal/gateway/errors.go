package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// statusClientGone is only ever seen in metrics.
	statusClientGone = 499
	// maxErrorBytes bounds a message, which may quote the request.
	maxErrorBytes = 4 << 10
)

// apiError is an error as the client gets it.
type apiError struct {
	status                     int
	kind, code, param, message string
	retryAfter                 string
	// lasting says that the same request would only be refused again.
	lasting bool
	// failure is set if the error is a provider's.
	failure *wire.Failure
	// whole says that the message quotes nothing unchecked, and is not to be clipped.
	whole bool
}

func (e *apiError) Error() string { return e.message }

func refuse(status int, code, param, format string, args ...any) error {
	return &apiError{status: status, code: code, param: param, message: fmt.Sprintf(format, args...)}
}

func invalid(param, format string, args ...any) error {
	return refuse(http.StatusBadRequest, string(turn.CodeInvalid), param, format, args...)
}

var refusalStatus = map[turn.Code]int{
	turn.CodeInvalid:      http.StatusBadRequest,
	turn.CodeNoReply:      http.StatusBadRequest,
	turn.CodeOverflow:     http.StatusBadRequest,
	turn.CodeNotFound:     http.StatusNotFound,
	turn.CodeNoModel:      http.StatusNotFound,
	turn.CodeKeyConflict:  http.StatusConflict,
	turn.CodeConflict:     http.StatusConflict,
	turn.CodeUnknownEntry: http.StatusConflict,
	turn.CodeUnsupported:  http.StatusUnprocessableEntity,
	turn.CodeToolLoop:     http.StatusUnprocessableEntity,
	turn.CodeDeleted:      http.StatusGone,
	turn.CodeTooLarge:     http.StatusRequestEntityTooLarge,
	turn.CodeBusy:         http.StatusTooManyRequests,
}

const codeDamaged, codeOverloaded = "session_damaged", "overloaded"

func (g *Gateway) describe(r *http.Request, err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*turn.Refusal](err); ok {
		return &apiError{status: refusalStatus[e.Code], code: string(e.Code), param: e.Param, message: e.Message}
	}
	if e, ok := errors.AsType[*wire.FieldError](err); ok {
		return &apiError{status: http.StatusBadRequest, code: string(turn.CodeInvalid), param: e.Param, message: e.Error()}
	}
	if e, ok := errors.AsType[*wire.Failure](err); ok {
		if e.Kind == wire.KindUnreachable {
			g.Logger.Error(e.Message)
		}
		lasting := e.Cause == wire.CauseQuota || e.Cause == wire.CauseCeiling
		return &apiError{
			status: e.Status, kind: e.Type, code: cmp.Or(e.Code, "upstream_"+string(e.Kind)), param: e.Param, message: e.Message,
			retryAfter: e.RetryAfter, lasting: lasting, failure: e,
		}
	}
	switch {
	case errors.Is(err, projections.ErrDamaged):
		return &apiError{status: http.StatusInternalServerError, code: codeDamaged, message: err.Error()}
	case errors.Is(err, projections.ErrNeedsUpgrade): // another gateway may serve a retry
		return &apiError{status: http.StatusServiceUnavailable, code: "needs_upgrade", message: err.Error()}
	case r.Context().Err() != nil:
		return &apiError{status: statusClientGone, code: "cancelled", message: "the request was cancelled"}
	case errors.Is(err, sessions.ErrUnavailable):
		return &apiError{status: http.StatusServiceUnavailable, code: "unavailable", message: err.Error()}
	}
	g.Logger.Error("a request failed", "route", r.Pattern, "error", err)
	return &apiError{status: http.StatusInternalServerError, code: "internal_error", message: err.Error()}
}

// ErrorBody is OpenAI's shape for an error.
type ErrorBody struct {
	Error struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    string  `json:"code"`
	} `json:"error"`
}

func (e *apiError) problem(api wire.API) wire.Problem {
	p := wire.Problem{
		Status: e.status, Type: e.kind, Code: e.code, Param: e.param, Message: e.message,
		Overflow: e.code == string(turn.CodeOverflow), Overloaded: e.code == codeOverloaded,
	}
	if f := e.failure; f != nil {
		p.Overflow, p.Overloaded = f.Kind == wire.KindOverflow, f.Cause == wire.CauseOverloaded
		if f.API == api.Name() && f.Original != "" {
			p.Original, p.InStream = f.Original, f.InStream
		}
	}
	if !e.whole {
		p.Message = transcript.Clip(e.message, maxErrorBytes)
	}
	return p
}

// body is the error as an [ErrorBody].
func (e *apiError) body() []byte {
	_, body, _ := wire.Common().Refuse(e.problem(wire.Common()))
	return []byte(body)
}

func (g *Gateway) sendError(w http.ResponseWriter, r *http.Request, err error) {
	e := g.describe(r, err)
	switch {
	case e.retryAfter != "":
		w.Header().Set("Retry-After", e.retryAfter)
	case e.code == string(turn.CodeBusy), e.status == http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case e.lasting, e.code == string(turn.CodeKeyConflict), e.code == codeDamaged, e.code == backend.CodeCommandFailed:
		w.Header().Set("X-Should-Retry", "false") // OpenAI's clients would otherwise retry these statuses
	}
	problem := e.problem(apiOf(r))
	problem.Stream = r.Header.Get("Accept") == "text/event-stream" // the body may not have been read
	if status, body, events := apiOf(r).Refuse(problem); status == http.StatusOK {
		_ = (&eventStream{w: w}).events(events...) // there is nobody left to tell of a failure
	} else {
		send(w, status, []byte(body))
	}
}
