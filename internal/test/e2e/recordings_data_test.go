package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// recordings lists, for each file, its conversations as the numbers of the requests that are
// their steps. All other requests are side calls.
var recordings = map[string][][]int{
	"opencode-1.19.5":      {{1, 2, 3, 4, 7, 8, 10, 11}, {5, 6}, {13}},
	"opencode-1.19.5-plan": {{1, 2, 3, 4, 5}},
	"pi-1.11.0":            {{0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 12}, {13, 14, 15}},
	"qwen-code-0.24.4":     {{0, 1, 2, 4, 8, 9, 12}, {6, 7}},
}

func TestRealDataRecordedClientsPlayThroughAuto(t *testing.T) {
	t.Parallel()
	for name, conversations := range recordings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requests := readRecording(t, name)
			g, keys := playRecording(t, requests)
			taken := map[string]bool{}
			for _, steps := range conversations {
				key := keys[steps[0]]
				require.False(t, taken[key], "two conversations share %s", key)
				taken[key] = true
				var want []string
				for _, step := range steps {
					assert.Equal(t, key, keys[step], "request %d", step)
					want = append(want, saidIn(requests, steps, step)...)
				}
				var got []string
				for _, m := range g.Session(key).Messages() {
					got = append(got, gistOf(m))
				}
				assert.Equal(t, want, got)
			}
			prompts := 0
			for _, key := range sessionKeys(g) {
				prompts += len(replayed(t, fetch(g, g.Session(key).Path("/export")).Body))
			}
			assert.Equal(t, len(requests), prompts)
		})
	}
}

func readRecording(t *testing.T, name string) (requests []gjson.Result) {
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to a folder that has clients/ beside it")
	}
	text, err := os.ReadFile(filepath.Join(dir, "..", "clients", name+".jsonl"))
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		requests = append(requests, gjson.Parse(line))
	}
	return requests
}

// playRecording requires the backend to get each request as it was sent and the client each reply, and returns the session of each.
func playRecording(t *testing.T, requests []gjson.Result, flags ...string) (g *tn.Gateway, keys []string) {
	var mu sync.Mutex
	var playing gjson.Result
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isDiscovery(r) {
			http.NotFound(w, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		assert.JSONEq(t, playing.Get("body").Raw, string(body))
		assert.Equal(t, playing.Get("url").Str, r.URL.String())
		assert.Equal(t, playing.Get("headers.anthropic-beta").Str, r.Header.Get("Anthropic-Beta"))
		w.Header().Set("Content-Type", playing.Get("replyType").Str)
		_, _ = io.WriteString(w, playing.Get("reply").String())
	}))
	t.Cleanup(backend.Close)
	g = tn.Start(t, tn.Options{Flags: append(flags, "--upstream", backend.URL+"/v1")})
	for _, request := range requests {
		mu.Lock()
		playing = request
		mu.Unlock()
		var headers []string
		for name, value := range request.Get("headers").Map() {
			headers = append(headers, name, value.Str)
		}
		reply := g.Do(http.MethodPost, "/auto"+request.Get("url").Str, request.Get("body").Raw, headers...).OK()
		assert.Equal(t, strings.TrimSpace(request.Get("reply").String()), strings.TrimSpace(reply.Body))
		key, _ := url.PathUnescape(reply.Header.Get("X-Session-Key")) // a count of tokens has none
		keys = append(keys, key)
	}
	return g, keys
}

// saidIn returns what a step adds to its conversation: its request's new messages, and its reply.
// A reply that the client stopped, and went on without, adds nothing.
func saidIn(requests []gjson.Result, steps []int, step int) (said []string) {
	messages := requests[step].Get("body.messages").Array()
	start := len(messages)
	for start > 1 && messages[start-1].Get("role").Str != "assistant" {
		start--
	}
	for _, m := range messages[start:] {
		said = append(said, gistOf(m))
	}
	for i, next := range steps[1:] {
		if later := requests[next].Get("body.messages").Array(); steps[i] == step && len(later) > len(messages) &&
			later[len(messages)].Get("role").Str == "user" && gistOf(later[len(messages)-1]) == gistOf(messages[len(messages)-1]) {
			return nil
		}
	}
	reply := tn.Response{Body: requests[step].Get("reply").String()}
	var calls strings.Builder
	for line := range strings.Lines(reply.Body) {
		calls.WriteString(gjson.Get(strings.TrimPrefix(line, "data: "), "choices.0.delta.tool_calls.0.id").Str)
	}
	return append(said, "assistant "+reply.Text()+calls.String())
}

func gistOf(m gjson.Result) string {
	text := m.Get("content").Str + strings.Join(column(m.Get("content").Array(), "text"), "")
	return m.Get("role").Str + " " + text + strings.Join(column(m.Get("tool_calls").Array(), "id"), "")
}
