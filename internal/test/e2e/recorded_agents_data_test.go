package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// recordedSession is what a recording leaves in one session: the requests that went there, and its
// transcript, with each message as its role and how its text ends, or its calls' ids.
type recordedSession struct {
	requests   []int
	transcript string
	// compactions counts the client's own.
	compactions int
}

func TestRealDataClaudeCodeAndCodexPlayThroughAuto(t *testing.T) {
	t.Parallel()
	const codexOpening = "user </environment_context> | user one READ | assistant call_1_0 | tool hi | assistant done 2 | user two | " +
		"assistant answer 3 | user three SUB | assistant call_4_0 | "
	for name, tc := range map[string]struct {
		api      string
		sessions []recordedSession
	}{
		"claude-code-2.1.358": {"anthropic", []recordedSession{
			{
				requests: []int{0, 1, 2, 3, 4, 7, 10, 11, 12, 13}, compactions: 1,
				transcript: "user one READ | assistant toolu_1_0,toolu_1_1 | tool 2 | tool hi | assistant done 2 | user two | assistant answer 4 | " +
					"user three SUB | assistant toolu_5_0 | tool [text cc32f5, 678 chars] | assistant done 8 | " +
					"user resumed READ | assistant toolu_34_0,toolu_34_1 | tool 2 | tool hi | assistant done 35 | user after compaction | assistant answer 37",
			},
			{requests: []int{5, 6}, transcript: "user child task READ | assistant toolu_6_0,toolu_6_1 | tool 2 | tool hi | assistant done 7"},
			{requests: []int{14}, transcript: "user NEW conversation | assistant answer 38"},
		}},
		"codex-0.177.3": {"responses", []recordedSession{
			{
				// The child's answer interrupts a reply, of which Codex keeps only the reasoning.
				requests: []int{0, 1, 2, 3, 4, 6, 7, 8, 9, 10}, compactions: 1,
				transcript: codexOpening + `tool {"task_name":"/root/child"} | assistant | user child done 6 | assistant done 7 | ` +
					"user four BIG | assistant answer 8 | user after compaction | assistant answer 10 | user again after compaction | assistant answer 11",
			},
			{requests: []int{5}, transcript: codexOpening + "tool aborted | user child task | assistant child done 6"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requests := readRecording(t, name)
			g, keys := playRecording(t, requests, "--upstream-api", tc.api)
			require.Len(t, sessionKeys(g), len(tc.sessions))
			for _, want := range tc.sessions {
				s := g.Session(keys[want.requests[0]])
				for _, i := range want.requests {
					assert.Equal(t, s.Key, keys[i], "request %d", i)
				}
				var got []string
				for _, m := range s.Messages() {
					got = append(got, endOf(m))
				}
				assert.Equal(t, want.transcript, strings.Join(got, " | "))
				assert.Equal(t, want.compactions, compactionCount(s))
				export := s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body
				assert.Len(t, replayed(t, export), len(want.requests))
			}
		})
	}
}

func endOf(m gjson.Result) string {
	lines := strings.Split(strings.TrimSpace(m.Get("content").Str), "\n")
	return strings.TrimSpace(m.Get("role").Str + " " + lines[len(lines)-1] + strings.Join(column(m.Get("tool_calls").Array(), "id"), ","))
}
