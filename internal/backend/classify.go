package backend

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// The patterns match an error's text after normalise, so they see lower case,
// spaces for underscores, no quotes, and numbers without separators.
var (
	overflowCode = anyOf(`context ?(length|window|size) ?exceeded`, `exceed context size`, `(prompt|input) too long`, `(prompt|input) tokens? (limit )?exceeded`,
		`context overflow`)
	overflow = anyOf(
		`(exceed|greater than|longer than|larger than|too (long|large|big) for|overflow|beyond|not fit).{0,60}`+window,
		window+`.{0,40}(exceed|overflow|is full|too small|not enough)`,
		`max(imum|\.)? (allowed )?`+window+` (is|of) \d`,
		`\b(prompt|input|conversation|history|messages?|context) (is |are |was )?too (long|large for)`,
		`\b(prompt|inputs?|messages)[ ,].{0,40}\b(tokens?|length)\b.{0,60}(exceed|must be <|(must|should) be less|too (long|large))`,
		`\b(prompt|inputs?|request)\b.{0,40}(exceed|too (long|large)|must have less than).{0,60}\btokens?\b`,
		`tokens.{0,40}\b(prompt|input)\b.{0,30}exceed`,
		`too many (input|prompt) tokens`, `range of input length`,
		`reduce the length of (the|your) (messages|prompt|input)`,
		`(exceed\w*|over) (\w+ ){0,3}token limit`, `token limit (is |was )?exceeded`, `too many tokens`,
		`exceeds? (the )?(available context|max(imum)? (message|input|prompt) tokens)`, window+` is (only )?\d.{0,40}requested`,
		`max(imum)? length exceeded`, `(prompt|input) exceeds (the )?max`, `reached (its |the )?`+window,
		`context overflow`, `input is too large to process`, `request (is|was) too long`, `n keep.{0,12}>= n ctx`,
		`tokens in (the )?request.{0,20}more than`, `above (the )?token limit`,
		`\btotal (of \d+ )?tokens\b.{0,30}(exceed|must be (less|<))`, `reduce the (input|prompt) token count`,
		`\b(prompt|input) has \d+ tokens.{0,40}`+window,
		`\b(prompt|input|conversation|messages) exceeds? (the )?(models )?max(imum)? (context|length)`,
		`(输入|上下文|对话|消息|prompt|tokens?).{0,20}(超长|过长|太长|超过|超出|超限)`, `(超过|超出).{0,20}(上下文|最大长度|长度限制)`,
	)
	tooLarge = anyOf(
		`(request|payload|body|entity) (size )?(is )?too (large|big)`,
		`(request|payload|body|image|file).{0,60}(exceed|larger than|too (large|big)).{0,60}(\bbytes|\d ?[km]i?b)\b`,
		`(content|output): string too long`, `too many (\w+ ){0,2}bytes`, `请求体.{0,10}(过大|太大|超)`,
	)
	// An overflow in words that no pattern has will still name a subject, a measure and an excess.
	overflowSubject = anyOf(`\b(prompt|inputs?|conversation|history)\b`)
	overflowMeasure = anyOf(`\btokens\b`, `\btoken (count|limit)`, window, `\bshorte[rn]\b`)
	overflowExcess  = anyOf(`exceed`, `surpass`, `too (long|large|big|many)`, `(larger|longer|greater|more) than`, `only (supports|allows|accepts)`, `not fit`)
	// otherSubject is one field of a request, or a limit of another sort.
	otherSubject = anyOf(`\w\[\d+\]`, `[a-z]\.\d+\.`, `deadline`, `time ?(d ?)?out`, `budget`, `cach(e|ing)`, `logit`, `output`, `completion`)
	// noRoom is from a server that works out the cap on the reply from what the prompt leaves.
	noRoom = anyOf(`max tokens must be at least 1, got -(\d\d|[3-9])`)
)

const window = `(?:context (?:length|window|size|limit)|(?:prompt|input|seq|sequence|model) len(?:gth)?)`

// Each list is tried in order, the most specific wording first. None matches a
// number after "by", which is an excess.
var (
	limitPatterns = patterns(
		`\bn ctx\W{1,3}(\d+)`,
		`\d+ (?:tokens )?> (\d+) maximum`,
		`\d+ \+ \d+ > (\d+)`,
		`(\d+) maximum context length`,
		`(?:max(?:imum|\.)? (?:allowed )?`+window+`|context (?:length|window|size|limit))(?: is| of|:)?(?: only)? \(?(\d+)`,
		`(?:limit|tokens allowed|max(?:imum)? (?:allowed )?(?:size|length|token (?:count|size)|seq len|num tokens)|maximum)(?:(?: is| of)? |: ?)\(?(\d+)`,
		`(?:must be <=?|less than|cannot exceed|supports up to|only supports) (\d+)`,
		`\(\d+ > (\d+)\)`,
		`input length should be \[\d+, ?(\d+)`,
	)
	promptPatterns = patterns(
		`\bn keep\W{1,3}(\d+)`,
		`(\d+) \+ \d+ > \d+`,
		`(\d+) (?:tokens )?> \d+ maximum`,
		`(?:resulted in|contains|has|have|passed|total of|given:|keep the first)(?: at least| about)? (\d+) (?:inputs? |prompt )?tokens`,
		`(?:token count|(?:prompt|input|current) length|(?:prompt|requested) tokens|input|request)(?: of| is|:)? \(?(\d+)`,
		`prompt (?:\((?:total )?(?:length )?|is too long: )(\d+)`,
		`(?:received|given:) (\d+)`,
		`\((\d+) > \d+\)`,
		`(\d+) (?:tokens )?(?:in|from) (?:the|your) (?:input )?(?:messages|prompt)`,
	)
	totalPatterns  = patterns(`requested(?::| about| a total of)? (\d+)(?: tokens|\))`)
	outputPatterns = patterns(
		`(\d+) (?:tokens )?(?:in|for) the (?:completion|output)`,
		`\d+ \+ (\d+) > \d+`,
		`tokens is too large: (\d+)`,
		`(\d+) (?:output|max new) tokens`,
	)

	thousands = regexp.MustCompile(`\b\d{1,3}(,\d{3})+\b`)
	// kiloTokens and megaTokens pass over the end of a model's name, and minutes.
	kiloTokens = regexp.MustCompile(`([ (]\d+)k\b`)
	megaTokens = regexp.MustCompile(`([ (]\d+)m([ -](?:token|context))`)
	// quotation is where a server repeats the request or the model's output, which may say anything.
	quotation = anyOf(`\binput(["']: ?| value=|_value=)["'{\[].*`, `\braw=["'].*`,
		`(?i:invalid value:|function|tool) (?:'[^']*'|"[^"]*")`)
	// trailingCode is MiniMax's number for an error, which reads like a limit.
	trailingCode = regexp.MustCompile(`(exceeds limit) \(\d{4}\)`)
	separators   = strings.NewReplacer("_", " ", "`", "", "'", "", `"`, "")
)

// classify sets e's kind, cause and numbers from its status and text. The order
// matters: rate limits talk of tokens and sizes, and can come under 413.
func classify(e *wire.Failure, detail gjson.Result) {
	text := normalise(quotation.ReplaceAllString(excerpt(e.Message, maxMessageBytes), ""))
	// Some servers name the field only in param, and some put the whole message there.
	if param := normalise(e.Param); outputCap.MatchString(param) {
		text += " " + param
	}
	labels := normalise(e.Type + " " + e.Code + " " + routedCode(detail))
	words := labels + " " + text
	details := normalise(detail.Get("details").Raw)
	e.Kind, e.Wait = wire.KindRefused, waitInText(text+" "+details)

	switch {
	case cacheFull.MatchString(text) && !blamesClient(e.Status):
		e.Cause = wire.CauseCacheFull
	case overflowCode.MatchString(labels), noRoom.MatchString(text):
		classifyOverflow(e, text, detail)
	case e.Status == http.StatusUnauthorized:
	case isAboutAccount(e, words):
		classifyAccount(e, words, details)
	case isAboutOutput(text):
		classifyOutput(e, text)
	case overflow.MatchString(text), overflowCode.MatchString(text):
		classifyOverflow(e, text, detail)
	case hasStatus(e, http.StatusRequestEntityTooLarge) || tooLarge.MatchString(words):
		e.Kind = wire.KindTooLarge
	case hasStatus(e, statusOverloaded), overloaded.MatchString(labels), !blamesClient(e.Status) && overloaded.MatchString(text):
		e.Cause = wire.CauseOverloaded
	case badSignature.MatchString(text):
		e.Cause = wire.CauseSignature
	case badImage.MatchString(words):
		e.Cause = wire.CauseImage
	case overflowSubject.MatchString(text) && overflowMeasure.MatchString(text) && overflowExcess.MatchString(text) && !otherSubject.MatchString(text):
		classifyOverflow(e, text, detail)
	}
}

const (
	statusOverloaded = 529 // Anthropic's
	statusNoCapacity = 498 // Groq's
)

func blamesClient(status int) bool { return status/100 == 4 && status != statusNoCapacity }

// routedCode is the code of the provider's own error, inside a router's.
func routedCode(detail gjson.Result) string {
	if raw := detail.Get("metadata.raw").String(); json.Valid([]byte(raw)) {
		return errorDetail(gjson.Parse(raw)).Get("code").Str
	}
	return ""
}

// is looks at the code too, which holds the status of an error that came under 200.
func hasStatus(e *wire.Failure, status int) bool {
	return e.Status == status || e.Code == strconv.Itoa(status)
}

// minWindowTokens is below any real window.
const minWindowTokens = 64

func classifyOverflow(e *wire.Failure, text string, detail gjson.Result) {
	output := firstNumber(outputPatterns, text)
	e.Limit = cmp.Or(chat.TokenCount(detail.Get("n_ctx")), firstNumber(limitPatterns, text))
	e.PromptTokens = cmp.Or(
		chat.TokenCount(detail.Get("n_prompt_tokens")),
		// By subtraction, because the parts list messages and tools apart.
		max(firstNumber(totalPatterns, text)-output, 0),
		firstNumber(promptPatterns, text),
	)
	if e.Limit < minWindowTokens { // it is in some other unit, and would be remembered as the window
		e.Limit = 0
	}
	e.PromptAtLeast = e.Limit > 0 && e.PromptTokens+output == e.Limit+1
	if 0 < e.Limit && e.Limit <= output { // the output alone fills the window, so no prompt would fit
		e.Cause, e.Allowed = wire.CauseOutputCap, e.Limit
		return
	}
	e.Kind = wire.KindOverflow
}

func normalise(s string) string {
	s = separators.Replace(strings.ToLower(excerpt(s, maxMessageBytes)))
	s = kiloTokens.ReplaceAllString(trailingCode.ReplaceAllString(s, "$1"), "${1}000")
	s = megaTokens.ReplaceAllString(s, "${1}000000$2")
	return thousands.ReplaceAllStringFunc(s, func(n string) string { return strings.ReplaceAll(n, ",", "") })
}

// firstNumber returns what the first matching pattern captures, or 0.
func firstNumber(list []*regexp.Regexp, text string) int {
	for _, pattern := range list {
		if m := pattern.FindStringSubmatch(text); m != nil {
			if n, err := strconv.ParseInt(m[1], 10, 32); err == nil {
				return int(n)
			}
		}
	}
	return 0
}

func anyOf(alternatives ...string) *regexp.Regexp {
	return regexp.MustCompile(strings.Join(alternatives, "|"))
}

func patterns(sources ...string) []*regexp.Regexp {
	list := make([]*regexp.Regexp, len(sources))
	for i, source := range sources {
		list[i] = regexp.MustCompile(source)
	}
	return list
}
