package testmodel

import (
	"cmp"
	"fmt"
	"net/http"
)

// refusalError is a request's rejection, written in OpenAI's error shape.
type refusalError struct {
	status               int
	message, param, code string
}

func (e *refusalError) Error() string { return e.message }

func invalid(param, format string, args ...any) *refusalError {
	message := fmt.Sprintf("Invalid %s: %s.", cmp.Or(param, "request"), fmt.Sprintf(format, args...))
	return &refusalError{status: http.StatusBadRequest, message: message, param: param}
}

// overflow is phrased as OpenAI phrases it, because clients read the numbers
// out of the text.
func overflow(window, prompt, output int) *refusalError {
	size := fmt.Sprintf("your messages resulted in %d tokens", prompt)
	if output > 0 {
		size = fmt.Sprintf("you requested %d tokens (%d in the messages, %d in the completion)", prompt+output, prompt, output)
	}
	return &refusalError{
		status:  http.StatusBadRequest,
		message: fmt.Sprintf("This model's maximum context length is %d tokens. However, %s.", window, size),
		param:   "messages",
		code:    "context_length_exceeded",
	}
}

func (e *refusalError) write(w http.ResponseWriter) {
	detail := object{"message": e.message, "type": "invalid_request_error", "param": nil, "code": nil}
	if e.param != "" {
		detail["param"] = e.param
	}
	if e.code != "" {
		detail["code"] = e.code
	}
	writeJSON(w, e.status, object{"error": detail})
}
