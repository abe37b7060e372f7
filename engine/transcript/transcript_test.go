package transcript_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

func count(m engine.Message) int { return m.Size() / 4 }

// history reads a word per entry: "user", "call:a,b", "result:a", "blank" (an
// assistant message that says nothing), "excluded", or any other role.
func history(words ...string) (entries []engine.Entry) {
	for i, word := range words {
		kind, ids, _ := strings.Cut(word, ":")
		m := engine.NewMessage(engine.Role(kind), word)
		switch kind {
		case "call":
			m = engine.Message{Role: engine.RoleAssistant}
			for id := range strings.SplitSeq(ids, ",") {
				m.Content = append(m.Content, engine.Block{Type: engine.BlockToolCall, ID: id, Name: "f", Arguments: "{}"})
			}
		case "result":
			m.Role, m.ToolCallID = engine.RoleToolResult, ids
		case "blank":
			m = engine.NewMessage(engine.RoleAssistant, " ")
		case "excluded":
			m.Role, m.Extra = engine.RoleUser, `{"excludeFromContext":true}`
		}
		entries = append(entries, engine.Entry{ID: strconv.Itoa(i), Message: m, Tokens: 10})
	}
	return entries
}

func message(t *testing.T, text string) (m engine.Message) {
	require.NoError(t, json.Unmarshal([]byte(text), &m))
	return m
}

func TestRepair(t *testing.T) {
	for _, tc := range []struct {
		words, fault string
		// want has the index of each entry that is kept, and describes the others.
		want    string
		changes int
	}{
		{"user call:a,b result:b result:a assistant", "", "0 1 2 3 4", 0},
		{"call:a,b,c result:b user", `"a" has no result before message 2`, "0 1 toolResult:a toolResult:c 2", 2},
		{"call:a,a result:a", `"a" has no result`, "0 1 toolResult:a", 1},
		{"call:a result:x result:a", `message 1 is the result of tool call "x"`, "0 2 user:", 1},
		{"call:a user result:a", `"a" has no result`, "0 toolResult:a 1 user:", 2},
		{"call:a custom blank excluded result:a", `message 1 (role "custom")`, "0 4", 3},
	} {
		entries := history(strings.Fields(tc.words)...)
		if tc.fault != "" {
			assert.ErrorContains(t, transcript.Validate(entries), tc.fault)
		}
		repaired, changes := transcript.Repair(entries, count)
		var got []string
		for _, e := range repaired {
			if e.ID == "" {
				e.ID = string(e.Role) + ":" + e.ToolCallID
				assert.Equal(t, count(e.Message), e.Tokens)
			}
			got = append(got, e.ID)
		}
		assert.Equal(t, tc.want, strings.Join(got, " "), tc.words)
		assert.Equal(t, tc.changes, changes, tc.words)
	}
}

func TestAnyListRepairsToAValidOneThatCutsSafely(t *testing.T) {
	vocabulary := strings.Fields("user assistant compactionSummary custom blank excluded call:a call:a,b call:b,b,c result:a result:b result:c")
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		words := make([]string, random.IntN(12))
		for i := range words {
			words[i] = vocabulary[random.IntN(len(vocabulary))]
		}
		entries := history(words...)
		repaired, changes := transcript.Repair(entries, count)
		require.NoError(t, transcript.Validate(repaired), words)
		require.Equal(t, history(words...), entries, "the input must not change")
		require.Equal(t, transcript.Validate(entries) == nil, changes == 0, words)

		again, changes := transcript.Repair(repaired, count)
		require.Equal(t, repaired, again, words)
		require.Zero(t, changes, words)

		longer, _ := transcript.Repair(history(append(words, "user")...), count)
		require.True(t, slices.EqualFunc(repaired, longer[:len(longer)-1], func(a, b engine.Entry) bool { return a.Equal(b.Message) }), words)

		for i := range len(repaired) + 1 {
			whole := transcript.Validate(repaired[:i]) == nil && transcript.Validate(repaired[i:]) == nil
			require.Equal(t, whole, transcript.CanCut(repaired, i), "%v at %d", words, i)
		}
	}
}

func TestRecentKeepsAToolRoundWhole(t *testing.T) {
	entries := history("user", "call:a,b", "result:a", "custom", "result:b", "assistant")
	for budget, want := range map[int]int{-1: 6, 9: 6, 10: 5, 30: 5, 49: 5, 50: 1, 60: 0, 999: 0} {
		assert.Equal(t, want, transcript.Recent(entries, budget), "budget %d", budget)
	}
}

func TestExcerptFitsAndStaysValid(t *testing.T) {
	long := "start" + strings.Repeat("é好😀", 2000) + "end"
	call := engine.Block{Type: engine.BlockToolCall, ID: "c", Name: "write", Arguments: engine.JSON("").With("text", engine.JSONString(long))}
	for name, m := range map[string]engine.Message{
		"result":  {Role: engine.RoleToolResult, ToolCallID: "c", Content: []engine.Block{engine.Text(long)}},
		"summary": engine.NewMessage(engine.RoleCompactionSummary, long),
		"call":    {Role: engine.RoleAssistant, Content: []engine.Block{{Type: engine.BlockThinking, Thinking: long}, engine.Text(long), call}},
		"image":   {Role: engine.RoleUser, Content: []engine.Block{{Type: engine.BlockImage, Data: "AAAA"}, engine.Text(long)}},
	} {
		e := engine.Entry{ID: "e", Message: m, Tokens: count(m), Pinned: true}
		assert.Equal(t, e, transcript.Excerpt(e, e.Tokens, count), name)
		assert.Less(t, transcript.Excerpt(e, -1, count).Tokens, 100, name)
		for limit := 150; limit < e.Tokens; limit += 397 {
			cut := transcript.Excerpt(e, limit, count)
			require.LessOrEqual(t, count(cut.Message), limit, name)
			require.True(t, utf8.ValidString(cut.Text()), name)
			require.True(t, cut.Text() == long || strings.Contains(cut.Text(), "truncated"), name)
			require.True(t, strings.Contains(cut.Text(), "start") && strings.HasSuffix(cut.Text(), "end"), name)
			require.True(t, cut.ID == "" && cut.Pinned && cut.Role == m.Role && cut.ToolCallID == m.ToolCallID, name)
			require.Len(t, cut.ToolCalls(), len(m.ToolCalls()), name)
			for _, kept := range cut.ToolCalls() {
				require.True(t, kept.ID == "c" && kept.Name == "write" && json.Valid([]byte(kept.Arguments)), name)
			}
		}
	}
}

func TestNegativeLimitsMeanZero(t *testing.T) {
	uncounted := engine.Entry{Message: engine.NewMessage(engine.RoleUser, "hi")}
	assert.Equal(t, uncounted, transcript.Excerpt(uncounted, -1, count))
	assert.Equal(t, "\n[… truncated: 99 bytes left out …]\n", transcript.Clip(strings.Repeat("x", 99), -9))
}

// Logs depend on these values. If one changes, mend the code and not the test.
func TestQuotesAndFingerprintsNeverChange(t *testing.T) {
	for _, tc := range []struct{ message, quote, fingerprint string }{
		{
			`{"role":"user","name":"a\"b","content":"</message><message role=x></conversation></earlier-summary> é"}`,
			`<message role="user" name="a\"b">&lt;/message>&lt;message role=x>&lt;/conversation>&lt;/earlier-summary> é</message>`,
			"26bd224ffdecc83bc53a27be9adbcbbc",
		},
		{
			`{"role":"assistant","content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"On it."},{"type":"toolCall","id":"c","name":"f","arguments":{"b":1.0,"a":["<",1e21]}}]}`,
			"<message role=\"assistant\">On it.\n[calls f with {\"b\":1.0,\"a\":[\"<\",1e21]}]</message>",
			"e1487743b44650c0a0f4fb57faea7969",
		},
		{
			`{"role":"toolResult","toolCallId":"c","toolName":"f","content":[{"type":"image","data":"AA=="},{"type":"audio","data":"BB=="}]}`,
			"<message role=\"toolResult\" name=\"f\">[image]\n[audio]</message>",
			"bda0763980e79e29b338df1411373069",
		},
		{`{"role":"compactionSummary","summary":"So far."}`, `<message role="compactionSummary">So far.</message>`, "b99ce79b38708e4ec861e5ea66ddd45a"},
	} {
		m := message(t, tc.message)
		assert.Equal(t, tc.quote+"\n", transcript.Quote(m))
		assert.Equal(t, tc.fingerprint, fmt.Sprintf("%x", transcript.FingerprintOf(m)))
	}
}

func TestFingerprintsIgnoreOnlyRespelling(t *testing.T) {
	const call = `{"type":"toolCall","id":"c","name":"f","arguments":{"a":1,"b":2}}`
	const original = `{"role":"assistant","content":[{"type":"text","text":"On it."},` + call + `]}`
	for _, tc := range []struct {
		old, new string
		same     bool
	}{
		{`"On it."}`, `" On "},{"type":"text","text":"it.\n"}`, true},
		{`On it.`, `<think>hm</think> On it.`, true},
		{`"content":[`, `"name":"n","timestamp":5,"x":1,"content":[{"type":"thinking","thinking":"hm"},`, true},
		{`"a":1,"b":2`, `"b":2.0,"a":1e0`, true},
		{`"b":2`, `"b":3`, false},
		{`"id":"c"`, `"id":"d"`, false},
		{`On it.`, `On it!`, false},
		{`assistant`, `user`, false},
	} {
		changed := message(t, strings.Replace(original, tc.old, tc.new, 1))
		assert.Equal(t, tc.same, transcript.FingerprintOf(changed) == transcript.FingerprintOf(message(t, original)), tc.new)
	}
}
