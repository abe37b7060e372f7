package backend

import (
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// longestWait bounds what an upstream can be taken to ask for.
const longestWait = 7 * 24 * time.Hour

const span = `(\d+(?:\.\d+)?) ?(ms|milli|h|m|s|秒|分)[a-z]*`

var (
	waitPhrase = regexp.MustCompile(`(?:(?:again|retry|available|resets?)(?: in| after)|wait(?: for)?|retry ?delay\W{1,3}|请在?) ?(?:about |~)?((?:` + span + ` ?)+)`)
	waitSpan   = regexp.MustCompile(span)
	waitUnits  = map[string]time.Duration{
		"ms": time.Millisecond, "milli": time.Millisecond, "s": time.Second, "秒": time.Second, "m": time.Minute, "分": time.Minute, "h": time.Hour,
	}
)

// waitInText reads the likes of "try again in 1m2.5s" from normalised text, or returns 0.
func waitInText(text string) (wait time.Duration) {
	if phrase := waitPhrase.FindStringSubmatch(text); phrase != nil {
		for _, part := range waitSpan.FindAllStringSubmatch(phrase[1], -1) {
			wait += duration(part[1], waitUnits[part[2]])
		}
	}
	return min(wait, longestWait)
}

// takeWait puts the wait that the headers ask for above the one in the message. A client
// that gets a passing failure is always told when to come back.
func takeWait(e *wire.Failure, header http.Header, now time.Time) {
	e.RetryAfter = header.Get("Retry-After")
	if wait := duration(header.Get("Retry-After-Ms"), time.Millisecond); wait > 0 {
		e.Wait = wait
	} else if wait := duration(e.RetryAfter, time.Second); wait > 0 {
		e.Wait = wait
	} else if date, err := http.ParseTime(e.RetryAfter); err == nil {
		e.Wait = min(max(date.Sub(now), 0), longestWait)
	}
	if e.Kind == wire.KindRefused && e.Cause == "" && e.Status == http.StatusServiceUnavailable && e.Wait > 0 {
		e.Cause = wire.CauseOverloaded
	}
	if e.RetryAfter == "" && e.Cause.Passing() {
		e.RetryAfter = strconv.Itoa(max(1, int(math.Ceil(e.Wait.Seconds()))))
	}
}

// duration returns 0 unless count is a positive number.
func duration(count string, unit time.Duration) time.Duration {
	if n, err := strconv.ParseFloat(strings.TrimSpace(count), 64); err == nil && n > 0 {
		return time.Duration(min(n*float64(unit), float64(longestWait)))
	}
	return 0
}
