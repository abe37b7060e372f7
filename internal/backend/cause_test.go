package backend

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// The wordings are made up, in the manner of real ones.
func TestCauses(t *testing.T) {
	for _, tc := range []struct {
		status  int
		body    string
		cause   wire.Cause
		allowed int
	}{
		{429, ``, wire.CauseRateLimit, 0},
		{429, `Slow down: limit 900 tokens per min, used 800, requested 200. See billing`, wire.CauseRateLimit, 0},
		{429, `{"error":{"message":"Over quota, see billing","details":[{"retryDelay":"9s"}]}}`, wire.CauseRateLimit, 0},
		{429, `Too many tokens`, wire.CauseRateLimit, 0},
		{200, `{"error":{"code":429,"message":"later"}}`, wire.CauseRateLimit, 0},
		{400, `调用频率太高`, wire.CauseRateLimit, 0},
		{529, ``, wire.CauseOverloaded, 0},
		{503, `Our servers are overloaded`, wire.CauseOverloaded, 0},

		{429, `Your quota is gone`, wire.CauseQuota, 0},
		{429, `Rate limit of 50 requests per day reached`, wire.CauseQuota, 0},
		{429, `Quota per minute reached, limit: 0. Retry in 2s`, wire.CauseQuota, 0},
		{402, `Add funds or lower max_tokens`, wire.CauseQuota, 0},
		{400, `No credit left`, wire.CauseQuota, 0},
		{429, `账户余额不足`, wire.CauseQuota, 0},

		{413, `Tokens per minute: limit 600, requested 900`, wire.CauseCeiling, 600},
		{429, `Your plan has no long context`, wire.CauseCeiling, 0},

		{400, `max_tokens: 900 > 800, the most this model writes`, wire.CauseOutputCap, 800},
		{400, `max_completion_tokens of 9000 is too high: we write at most 4,096`, wire.CauseOutputCap, 4096},
		{400, `maxOutputTokens has the range from 1 (inclusive) to 513 (exclusive)`, wire.CauseOutputCap, 512},
		{422, `{"detail":[{"loc":["max_tokens"],"msg":"Input should be less than or equal to 700"}]}`, wire.CauseOutputCap, 700},
		{400, `{"error":{"message":"Value must be at most 300","param":"max_tokens"}}`, wire.CauseOutputCap, 300},
		{400, "event:error\ndata:{\"message\":\"max_tokens 的范围是 [1,2048]\"}", wire.CauseOutputCap, 2048},
		{400, `maximum context length is 100; requested 110 tokens (10 in the messages, 100 in the completion)`, wire.CauseOutputCap, 100},

		{400, `max_tokens is not a field of this model`, "", 0},
		{400, `max_tokens must be greater than 15`, "", 0},
		{401, `No such key: see billing`, "", 0},
		{500, `error loading model: no memory`, "", 0},
		{503, ``, "", 0},
	} {
		e := parseError(tc.status, []byte(tc.body))
		assert.Equal(t, []any{wire.KindRefused, tc.cause, tc.allowed}, []any{e.Kind, e.Cause, e.Allowed}, tc.body)
	}
}

func TestAnErrorsOwnNumberIsNoWindow(t *testing.T) {
	e := parseError(400, []byte(`bad request, the context size exceeds limit (1234)`))
	assert.Equal(t, []any{wire.KindOverflow, 0}, []any{e.Kind, e.Limit})
}

func TestWaits(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, tc := range []struct {
		message, header, value string
		wait                   time.Duration
		retryAfter             string
	}{
		{message: "No.", retryAfter: "1"},
		{message: "Try again in 20ms.", wait: 20 * time.Millisecond, retryAfter: "1"},
		{message: "Try again in 1h2m3.5s.", wait: time.Hour + 2*time.Minute + 3500*time.Millisecond, retryAfter: "3724"},
		{message: "Retry after 2 minutes", wait: 2 * time.Minute, retryAfter: "120"},
		{message: "请在 3 秒后再试", wait: 3 * time.Second, retryAfter: "3"},
		{"Retry in 9s", "Retry-After", "2", 2 * time.Second, "2"},
		{"Retry in 9s", "Retry-After-Ms", "1500", 1500 * time.Millisecond, "2"},
		{"No.", "Retry-After", "Tue, 01 Jan 2030 00:00:30 GMT", 30 * time.Second, "Tue, 01 Jan 2030 00:00:30 GMT"},
		{"No.", "Retry-After", "1e99", longestWait, "1e99"},
		{"No.", "Retry-After-Ms", "NaN", 0, "1"},
	} {
		e := parseError(429, []byte(tc.message))
		takeWait(e, http.Header{tc.header: {tc.value}}, now)
		assert.Equal(t, []any{tc.wait, tc.retryAfter}, []any{e.Wait, e.RetryAfter}, tc)
	}
}
