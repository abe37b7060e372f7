package backend

import (
	"cmp"
	"net/http"
	"regexp"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// These match normalised text too.
var (
	throttled = anyOf(`rate ?limit`, `(tokens?|requests?|calls) ?(per|/) ?(sec|min|hour|day)`, `\b[tr]p[md]\b`, `\bqps\b`, `throttl`,
		`too many (concurrent )?requests`, `please wait`, `resource ?(has been )?exhausted`, `concurrency limit`,
		`限流`, `频率`, `频繁`, `并发`, `速率`)
	unpaid = anyOf(`quota`, `\bcredits?\b`, `billing`, `balance\b`, `arrear`, `(spend(ing)?|usage|budget) (limit|cap)`, `budget (has been )?exceeded`,
		`payment required`, `key limit exceeded`, `insufficient funds`, `余额`, `欠费`, `额度`, `配额`, `充值`)
	// spent outweighs any talk of rates and waits beside it.
	spent = anyOf(`insufficient (\w+ )?(quota|balance|credits?|funds)`, `limit: 0\b`, `(daily|weekly|monthly) (\w+ ){0,2}(limit|quota)`,
		`account.{0,60}(suspended|deactivated)`, `余额不足`, `欠费`)
	namesWindow = anyOf(window)
	perDay      = anyOf(`(per[ -]?|(calls|requests|tokens) ?/ ?)(day|month)`, `\b[tr]pd\b`)
	perMinute   = anyOf(`per[ -]?(sec|min)`, `\b[tr]pm\b`)
	longContext = anyOf(`long context`, `request (is )?too large`)
	overloaded  = anyOf(`overload`, `(over|at|no|insufficient) capacity`, `capacity exceeded`, `(high|heavy) (demand|traffic|load)`, `(server|service|system|model) (is )?(too )?busy`,
		`queue is full`, `^loading model`, `model is (currently |still )?(loading|not ready)`, `负载`, `繁忙`, `过载`)

	// cacheFull is llama.cpp's, whose slots share one cache. A prompt that is too long gets a 400 with counts.
	cacheFull = anyOf(`context size has been exceeded`, `failed to find (free space in the kv cache|a memory slot)`, `kv cache is full`)

	badSignature = anyOf(`invalid (signature|data) in (redacted )?thinking`, `thinking blocks?.{0,60}cannot be modified`, `thinking\.signature`,
		`(invalid|corrupted) thought ?signature`, `(thought|thinking|reasoning) ?signature.{0,20}(not valid|invalid)`,
		`invalid encrypted content`, `encrypted content.{0,200}could not be (verified|decrypted)`, `provided without its required`)
	badImage = anyOf(`(not|nt|endpoints.{0,20}) support.{0,20}\b(image|vision|multi-?modal)`, `\b(image|vision|multi-?modal).{0,30}(not|only) supported`,
		`not a (multi-?modal|vision|vlm)`, `required for image input`, `(invalid|unsupported|unknown variant) image`, `image dimensions`,
		`(could not|unable to|failed to|cannot) (process|download|decode|load|fetch) (\w+ ){0,2}image`, `image does not match`,
		`(too many|number of|(at most|maximum of) \d+) image`, `不支持.{0,10}(图片|图像)`)

	allowedPatterns   = patterns(`\blimit:? (\d+)`, `\d+ > (\d+)`)
	requestedPatterns = patterns(`\brequested:? ~?(\d+)`, `(\d+) > \d+`)
)

// isAboutAccount reports whether an error is about the caller, not the request alone.
func isAboutAccount(e *wire.Failure, words string) bool {
	if hasStatus(e, http.StatusTooManyRequests) || hasStatus(e, http.StatusPaymentRequired) || throttled.MatchString(words) {
		return true
	}
	// An overflow may go on to offer a larger window for money.
	return unpaid.MatchString(words) && (!namesWindow.MatchString(words) || !overflow.MatchString(words))
}

// classifyAccount tells apart what a smaller request, a wait and only a person can mend.
func classifyAccount(e *wire.Failure, words, details string) {
	words += " " + details
	allowed, requested := firstNumber(allowedPatterns, words), firstNumber(requestedPatterns, words)
	says := func(pattern *regexp.Regexp) bool { return pattern.MatchString(words) }
	switch {
	case 0 < allowed && allowed < requested:
		e.Cause, e.Allowed, e.Requested = wire.CauseCeiling, allowed, requested
	// Gemini names a wait of seconds even when its details show that the day's quota is gone.
	case says(spent), hasStatus(e, http.StatusPaymentRequired), perDay.MatchString(details) && !perMinute.MatchString(details):
		e.Cause = wire.CauseQuota
	case says(longContext), says(overflow) && says(mentionsInput) && !says(throttled) && !says(unpaid) && e.Wait == 0:
		e.Cause = wire.CauseCeiling
	case e.Wait > 0, says(perMinute):
		e.Cause = wire.CauseRateLimit
	case says(perDay), says(unpaid) && !says(throttled):
		e.Cause = wire.CauseQuota
	default:
		e.Cause = wire.CauseRateLimit
	}
}

var (
	outputCap = anyOf(`max(imum)? ?(new|output|completion|gen)? ?tokens`, `(output|completion) tokens?`, `num predict`, `max gen len`)
	tooHigh   = anyOf(`too (large|high|big|many)`, `exceed`, `at most`, `less (than|or equal)`, `(greater|larger|more|higher) than`, `[<>≤]`,
		`range`, `between`, `above`, `limited`, `maximum (value|allowed|of)`, `范围`, `超过`, `超出`, `大于`, `非法`)
	// tooLow is what a lower cap would only make worse.
	tooLow = anyOf(`(must|should) be (greater|larger|more|at least|>)`, `below min`, `budget tokens`)
	// validatorWords speak of input, and do not mean the prompt.
	validatorWords = anyOf(`input should be`, `input validation`, `(malformed|invalid|reformat your) input`, `\binput: ?\d+`,
		`prompt was not`)
	mentionsInput = anyOf(`prompt`, `input`, `messages?\b`, `conversation`, `tokens in (the )?request`, `输入`)

	exclusiveCap = patterns(`to (\d+) \(exclusive`)
	capPatterns  = patterns(
		`\[\d+, ?(\d+)\]`,
		`(?:between|from) \d+ (?:\(inclusive\) )?(?:and|to) (\d+)`,
		`(?:at most|or equal to|<=|≤|limited to|up to) ?(\d+)`,
		`> ?(\d+)`,
		`(?:limit|cap|maximum|allowed|model len|than|exceeds?|超过|大于)[^\d.]{0,40}(\d+)`,
	)
)

// isAboutOutput reports whether an error speaks of the cap on the reply, and not of the prompt.
func isAboutOutput(text string) bool {
	return outputCap.MatchString(text) && !mentionsInput.MatchString(validatorWords.ReplaceAllString(text, ""))
}

func classifyOutput(e *wire.Failure, text string) {
	if tooHigh.MatchString(text) && !tooLow.MatchString(text) {
		e.Cause, e.Allowed = wire.CauseOutputCap, cmp.Or(max(firstNumber(exclusiveCap, text)-1, 0), firstNumber(capPatterns, text))
	}
}

var forgottenThread = anyOf(
	`previous ?response`,
	`\b(response|item|history node|conversation)\b.{0,100}(not found|expired|does not exist|no longer)`,
	`(unknown|no such|could not find) response`,
	`no tool (call|output) found`,
)

// noticeForgotten reclassifies an error of the Responses API that blames the thread.
func noticeForgotten(e *wire.Failure) {
	text := normalise(e.Param + " " + e.Code + " " + e.Message)
	if e.Kind == wire.KindRefused && e.Cause == "" && (forgottenThread.MatchString(text) || e.Type == "not_found_error") {
		e.Kind = wire.KindForgotten
	}
}
