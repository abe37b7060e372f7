package backend

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxMessageBytes bounds each text field of an Error: some servers quote the
// whole request back.
const maxMessageBytes = 2 << 10

// parseError reads an error body of any shape, of which it looks at no more
// than maxErrorBytes.
func parseError(status int, body []byte) *wire.Failure {
	body = body[:min(len(body), maxErrorBytes)]
	body = bytes.TrimSpace(body)
	if bytes.HasPrefix(body, []byte("event:")) {
		_, body = cutLine(body)
	}
	if data, ok := bytes.CutPrefix(body, []byte("data:")); ok {
		body, _ = cutLine(data)
	}

	e := &wire.Failure{Status: status}
	var detail gjson.Result
	if json.Valid(body) {
		if len(body) <= 2*maxMessageBytes {
			e.Original, _ = engine.ParseJSON(body) // it is valid
		}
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

// excerpt returns s as one line of valid UTF-8, of at most maxBytes.
func excerpt(s string, maxBytes int) string {
	const ellipsis = "…"
	var line []byte
	for word := range strings.FieldsSeq(strings.ToValidUTF8(s, "\uFFFD")) {
		if len(line) > 0 {
			line = append(line, ' ')
		}
		line = append(line, word[:min(len(word), maxBytes+1)]...)
		if len(line) > maxBytes {
			end := maxBytes - len(ellipsis)
			if end < 0 {
				return ""
			}
			for !utf8.RuneStart(line[end]) {
				end--
			}
			return string(line[:end]) + ellipsis
		}
	}
	return string(line)
}
