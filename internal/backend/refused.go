package backend

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// These match normalised text.
var (
	// unwanted is said of what a server does not take at all, and not of a value out of its range.
	unwanted = anyOf(`unsupported`, `(not|nt) (be )?(support|permit|allow|recogni[sz]|accept|available)`, `unknown (\w+ )?(param|field|name|key|arg|propert)`,
		`unrecogni[sz]ed`, `unexpected (keyword|field|param|arg|propert)`, `extra (inputs|fields?|forbidden)`, `additional propert`, `deprecated`, `no longer`, `cannot both be`, `不支持`)
	aboutValue    = anyOf(`\bvalues?\b`)
	badAttachment = anyOf(
		`(not|nt) support.{0,30}\b(audio|files?|pdfs?|documents?|videos?)\b`, `\b(audio|files?|pdfs?|documents?|videos?)\b.{0,30}(not|only) supported`,
		`(unsupported|unknown|invalid|unexpected) (\w+ ){0,2}(content|part|block|variant|value)\b.{0,30}\b(type|input audio|files?|document|video url)\b`,
		`unsupported content\[\]\.type`, `invalid message format`, `(invalid|corrupt\w*|password.protected) (pdf|audio|file)`, `\b(pdf|file) .{0,30}not valid`,
	)
	fieldName = regexp.MustCompile(`^\w{1,64}$`)
)

// essentialFields say what is asked. A reply without one of them would answer another question.
var essentialFields = []string{
	"model", "messages", "input", "prompt", "system", "instructions", "tools", "tool_choice", "functions", "response_format", "text", "output_config",
	"stream", "previous_response_id", "mcp_servers", "modalities", "audio",
}

// otherNames has what a server may call a field in an error.
var otherNames = map[string]string{"reasoning_effort": "thinking", "reasoning": "thinking"}

// noticeRefusedPart finds the field of a request, or the kind of its content, that an error refuses by name.
func noticeRefusedPart(e *wire.Failure, body []byte) {
	if e.Kind != wire.KindRefused || e.Cause != "" || e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden {
		return
	}
	said := quotation.ReplaceAllString(e.Message, "")
	text := normalise(e.Code + " " + said)
	if badAttachment.MatchString(text) {
		e.Cause = wire.CauseAttachment
		return
	}
	if !unwanted.MatchString(text) {
		return
	}
	words := strings.FieldsFunc(e.Param+" "+said, func(r rune) bool { return !fieldName.MatchString(string(r)) })
	if slices.ContainsFunc(words, func(word string) bool {
		return word == wire.PlainReasoning || word == "reasoning_details" || word == "reasoning" && slices.Contains(words, "messages")
	}) {
		e.Cause = wire.CauseReasoning
		return
	}
	// The first that is named is the one at fault: a later one is what to use instead, or what it clashes with.
	first := len(words)
	for name, value := range engine.JSON(body).Members() {
		at := slices.IndexFunc(words, func(word string) bool { return word == name || word == otherNames[name] })
		if at < 0 || at >= first || name == "model" || name == "input" && e.Param != name { // errors use these two as plain words
			continue
		}
		first, e.Field = at, wire.Refused(name, value, aboutValue.MatchString(text))
		if slices.Contains(essentialFields, name) {
			e.Field = ""
		}
	}
	if e.Field != "" {
		e.Cause = wire.CauseField
	}
}
