package backend

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

func TestRealDataProviderErrors(t *testing.T) {
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to the folder that holds provider-errors.json")
	}
	data, err := os.ReadFile(filepath.Join(dir, "provider-errors.json"))
	require.NoError(t, err)
	var rows []struct {
		Provider, Kind string
		Status         int
		Body           json.RawMessage
		IsOverflow     bool `json:"is_overflow"`
	}
	require.NoError(t, json.Unmarshal(data, &rows))
	require.NotEmpty(t, rows)

	for i, row := range rows {
		t.Run(fmt.Sprint(i, "-", row.Provider), func(t *testing.T) {
			want := wire.KindRefused
			if row.IsOverflow {
				want = wire.KindOverflow
			} else if row.Kind == "request_bytes" {
				want = wire.KindTooLarge
			}
			body := string(row.Body)
			e := failure(t, serve(t, Config{}, answer(row.Status, body)))
			t.Logf("limit %d, prompt %d", e.Limit, e.PromptTokens)
			assert.Equal(t, want, e.Kind)
			assert.Equal(t, row.Status, e.Status)
			assert.Equal(t, map[string]wire.Cause{
				"rate_limit": wire.CauseRateLimit, "quota": wire.CauseQuota, "request_ceiling": wire.CauseCeiling,
				"output_cap": wire.CauseOutputCap, "output_fills_window": wire.CauseOutputCap,
			}[row.Kind], e.Cause)
			if row.Kind == "context_window" && e.PromptTokens > 0 {
				assert.Greater(t, e.PromptTokens, e.Limit)
			}
			for _, disguised := range []string{body, "[" + body + "]", sse(wire.Compact(body))} {
				under200 := failure(t, serve(t, Config{}, answer(200, disguised)))
				assert.Equal(t, []any{want, e.Cause, e.Limit, e.PromptTokens}, []any{under200.Kind, under200.Cause, under200.Limit, under200.PromptTokens})
			}
		})
	}
}

// The wordings are made up, in the manner of real ones.
func TestClassification(t *testing.T) {
	for _, tc := range []struct {
		status        int
		body          string
		kind          wire.Kind
		limit, prompt int
	}{
		{400, `Maximum context length is 8,192 tokens, but the chat resulted in 9,000 tokens`, wire.KindOverflow, 8192, 9000},
		{400, `maximum context length is 900; requested 950 tokens (700 in the messages, 50 in the functions, 200 in the completion)`, wire.KindOverflow, 900, 750},
		{400, `maximum context length is 900; requested 100 output tokens and the prompt contains at least 850 input tokens`, wire.KindOverflow, 900, 850},
		{400, `Prompt too long: 120 tokens > 100 maximum`, wire.KindOverflow, 100, 120},
		{400, `Input plus max_tokens would exceed the context limit: 80 + 40 > 100`, wire.KindOverflow, 100, 80},
		{400, `Your input (500 tokens) is longer than our context length (400 tokens)`, wire.KindOverflow, 400, 500},
		{400, `A prompt token count of 95 exceeds our limit of 90`, wire.KindOverflow, 90, 95},
		{400, `Request exceeded the token limit: 100 (requested: 130)`, wire.KindOverflow, 100, 130},
		{422, `inputs tokens + max_new_tokens must be <= 400. Given: 390 inputs tokens, 50 max_new_tokens`, wire.KindOverflow, 400, 390},
		{413, `Request too large for this model. Max size: 800 tokens`, wire.KindOverflow, 800, 0},
		{400, `You exceeded the max context length by 77 tokens`, wire.KindOverflow, 0, 0},
		{500, `{"error":{"type":"exceed_context_size_error","n_ctx":64,"n_prompt_tokens":70}}`, wire.KindOverflow, 64, 70},
		{429, `{"error":{"message":"no","code":"context_length_exceeded"}}`, wire.KindOverflow, 0, 0},
		{400, `{"detail":"This does not fit the context window"}`, wire.KindOverflow, 0, 0},
		{400, `{"error":{"message":"Failed","metadata":{"raw":"{\"error\":{\"message\":\"input too long\"}}"}}}`, wire.KindOverflow, 0, 0},

		{413, `<html><head><title>413</title></head><body>No</body></html>`, wire.KindTooLarge, 0, 0},
		{413, ``, wire.KindTooLarge, 0, 0},
		{400, `The payload is bad: its size exceeds the limit: 2000 bytes`, wire.KindTooLarge, 0, 0},
		{400, `An image exceeds the 5 MB allowed`, wire.KindTooLarge, 0, 0},

		{413, `Request too large in tokens per minute: limit 600, requested 900`, wire.KindRefused, 0, 0},
		{429, `Your input tokens exceed the limit of 300`, wire.KindRefused, 0, 0},
		{400, `maximum context length is 100; requested 110 tokens (10 in the messages, 100 in the completion)`, wire.KindRefused, 100, 10},
		{400, `max_tokens may not be greater than the context window`, wire.KindRefused, 0, 0},
		{400, `Invalid request: max_tokens exceeds the cap of 4096 output tokens`, wire.KindRefused, 0, 0},
		{400, `messages[3].name: length exceeds 64`, wire.KindRefused, 0, 0},
		{500, `rpc failed: context deadline exceeded`, wire.KindRefused, 0, 0},
	} {
		e := parseError(tc.status, []byte(tc.body))
		assert.Equal(t, []any{tc.kind, tc.limit, tc.prompt}, []any{e.Kind, e.Limit, e.PromptTokens}, tc.body)
	}
}

func FuzzError(f *testing.F) {
	f.Add(400, `{"error":{"message":"prompt too long: 12 tokens > 10 maximum","code":null}}`)
	f.Add(200, `[{"error":"bad `+testKey+`"}]`)
	f.Add(413, `<html>too large</html>`)
	f.Add(429, `{"error":{"message":"Rate limit: limit 10, requested 5. Try again in 1m2.5s","details":[{"retryDelay":"3s"}]}}`)
	f.Add(400, `max_tokens must be in the range [1, 4096]`)
	c := &Client{key: testKey, secrets: newSecrets(testKey)}
	f.Fuzz(func(t *testing.T, status int, body string) {
		var e *wire.Failure
		require.ErrorAs(t, c.publish(parseError(status, []byte(body)), nil), &e)
		require.True(t, e.Status >= 400 && e.Status <= 599)
		require.True(t, e.Message != "" && len(e.Message) <= maxMessageBytes && utf8.ValidString(e.Message))
		require.NotContains(t, e.Message, testKey)
		require.NotContains(t, e.Message, "\n")
		require.True(t, e.Limit >= 0 && e.PromptTokens >= 0)
		require.True(t, e.Kind == wire.KindOverflow || e.Cause == wire.CauseOutputCap || e.Limit+e.PromptTokens == 0)
		require.True(t, e.Cause == "" || e.Kind == wire.KindRefused)
		require.True(t, e.Wait >= 0 && e.Wait <= longestWait && e.Allowed >= 0 && e.Requested >= 0)
		require.True(t, e.RetryAfter != "" || !e.Cause.Passing())
	})
}
