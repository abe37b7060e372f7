package backend

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxMessageBytes bounds each text field of an Error: some servers quote the
// whole request back.
const maxMessageBytes = 2 << 10

// gatewayError is a failure that we noticed, not one the upstream reported.
func gatewayError(kind wire.Kind, format string, args ...any) *wire.Failure {
	return &wire.Failure{Kind: kind, Status: http.StatusBadGateway, Message: fmt.Sprintf(format, args...)}
}

func cutError(format string, args ...any) *wire.Failure {
	return gatewayError(wire.KindCut, "the upstream's reply "+format, args...)
}

// embeddedError finds an error in a body or chunk that came under 200. It goes
// by structure alone, so a reply that quotes an error stays a reply.
func embeddedError(root gjson.Result) (*wire.Failure, bool) {
	if root.IsArray() {
		root = root.Get("0")
	}
	failed := isSet(root.Get("error"))
	choices := root.Get("choices")
	if !choices.Exists() {
		failed = failed || root.Get("message").Str != "" || isSet(root.Get("detail"))
	}
	if !choices.Get("0").Exists() {
		failed = failed || root.Get("object").Str == "error" || root.Get("type").Str == "error" || isSet(root.Get("base_resp.status_code"))
	}
	if failed {
		return parseError(http.StatusOK, []byte(root.Raw)), true
	}
	for _, choice := range choices.ForEach {
		if isSet(choice.Get("error")) {
			return parseError(http.StatusOK, []byte(choice.Raw)), true
		}
		if choice.Get("finish_reason").Str == "error" {
			return gatewayError(wire.KindRefused, `the upstream's reply ended with the finish reason "error"`), true
		}
	}
	return nil, false
}

// isSet tells an error from the null, false, 0, "" or {} that stands for none.
func isSet(v gjson.Result) bool {
	if v.Type != gjson.JSON {
		return v.Type == gjson.True || v.Str != "" || v.Num != 0
	}
	for _, member := range v.ForEach {
		if member.Type == gjson.JSON || isSet(member) {
			return true
		}
	}
	return false
}

// parseError reads an error body of any shape, of which it looks at no more
// than maxErrorBytes.
func parseError(status int, body []byte) *wire.Failure {
	body = body[:min(len(body), maxErrorBytes)]
	body = bytes.TrimSpace(body)
	if bytes.HasPrefix(body, []byte("event:")) {
		_, body, _ = bytes.Cut(body, []byte("\n"))
	}
	if data, ok := bytes.CutPrefix(body, []byte("data:")); ok {
		body, _, _ = bytes.Cut(data, []byte("\n"))
	}

	e := &wire.Failure{Status: status}
	var detail gjson.Result
	if json.Valid(body) {
		detail = errorDetail(gjson.ParseBytes(body))
		e.Message = errorMessage(detail)
		e.Type = cmp.Or(detail.Get("type").Str, detail.Get("status").Str)
		e.Code = detail.Get("code").String()
		e.Param = detail.Get("param").String()
	} else {
		e.Message = plainText(string(body))
	}
	if strings.TrimSpace(e.Message) == "" {
		e.Message = fmt.Sprintf("the upstream failed with status %d and no explanation", status)
	}
	classify(e, detail)
	if status < 400 || status > 599 {
		e.Status = http.StatusBadGateway
		if e.Cause == wire.CauseRateLimit || e.Cause == wire.CauseCeiling || e.Cause == wire.CauseQuota {
			e.Status = http.StatusTooManyRequests
		}
	}
	return e
}

// errorDetail returns the object that describes the error.
func errorDetail(root gjson.Result) gjson.Result {
	if root.IsArray() {
		root = root.Get("0")
	}
	for _, path := range []string{"error", "detail.error", "detail", "errors.0", "base_resp"} {
		if inner := root.Get(path); inner.IsObject() {
			return inner
		}
	}
	return root
}

func errorMessage(detail gjson.Result) string {
	message := detail.String()
	if detail.IsObject() {
		message = cmp.Or(detail.Get("message").Str, detail.Get("error").Str, detail.Get("detail").Str, detail.Get("msg").Str,
			detail.Get("status_msg").Str, message)
	}
	// A router puts the provider's own words beside a generic message.
	if raw := detail.Get("metadata.raw").String(); raw != "" {
		if json.Valid([]byte(raw)) {
			inner := errorDetail(gjson.Parse(raw))
			raw = cmp.Or(inner.Get("message").Str, inner.Get("error").Str, raw)
		}
		message += ": " + raw
	}
	return message
}

var markup = regexp.MustCompile(`(?is)<(?:head|style|script)\b.*?</(?:head|style|script)>|<[^>]*>`)

// plainText keeps the words of a proxy's HTML page, and other text as it is.
func plainText(body string) string {
	if !strings.HasPrefix(body, "<") {
		return body
	}
	return markup.ReplaceAllString(body[:min(len(body), maxErrorBytes)], " ")
}
