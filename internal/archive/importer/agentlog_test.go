package importer

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/projections"
)

// story gives each message as its words or its calls, and a summary with the words of the last message that it covers.
func story(f *File) (lines []string) {
	told := map[string]string{}
	for _, item := range f.Items {
		m := item.Message
		words := []string{m.ToolCallID, m.Text()}
		for _, call := range m.ToolCalls() {
			words = append(words, "calls", call.ID)
		}
		if item.Through != "" {
			words = append(words, "<", told[item.Through])
		}
		if item.Aside == "" {
			told[item.ID] = strings.Join(strings.Fields(strings.Join(words, " ")), " ")
			lines = append(lines, told[item.ID])
		}
	}
	return lines
}

var (
	opening    = []string{"Compare the café menus.", "calls A calls B", "A Soup", "B Stew", "They differ.", "Merge them."}
	codexStory = slices.Concat(opening, []string{"Merged.", "Merge them. So far: The menus are one now. < Merged.", "Print it.", "Printed."})
)

func TestClaudeCodesLogIsTheConversationThatItsModelSaw(t *testing.T) {
	t.Parallel()
	f := mustRead(t, sample(t, "claude-code.jsonl"))
	assert.Equal(t, claudeCode, f.Format)
	rest := []string{"Keep the prices.", "Merged.", "The menus are one now. < Keep the prices.", "Print it.", "Printed."}
	assert.Equal(t, slices.Concat(opening, rest), story(f))
	assert.Equal(t, []string{"Set aside 4 line(s) with messages that were rewound, or are a sub-agent's."}, f.Warnings)
	var all strings.Builder
	for _, item := range f.Items {
		all.WriteString(string(item.Aside))
	}
	asides := all.String()
	assert.Regexp(t, "Count the dishes.*Deleted.*API Error", asides)
	assert.NotContains(t, asides, "They differ")
}

func TestASubAgentsOwnLogIsItsConversation(t *testing.T) {
	t.Parallel()
	lines := slices.Collect(strings.Lines(sample(t, "claude-code.jsonl")))
	assert.Equal(t, []string{"Count the dishes.", "Two."}, story(mustRead(t, lines[6]+lines[7])))
}

func TestCodexsLogIsTheConversationThatItsModelSaw(t *testing.T) {
	t.Parallel()
	log := sample(t, "codex.jsonl")
	older := strings.NewReplacer(`"item_completed"`, `"user_message"`, `"compaction_output"`, `"other"`).Replace(log)
	for _, text := range []string{log, older} {
		f := mustRead(t, text)
		assert.Equal(t, codex, f.Format)
		assert.Equal(t, codexStory, story(f))
	}

	f := mustRead(t, log+`{"type":"compacted","payload":{"message":"","replacement_history":[{"type":"compaction","encrypted_content":"c2ln"}]}}`)
	assert.Equal(t, codexStory, story(f))
	assert.Contains(t, f.Warnings[0], "only their provider can read")
}

func TestACodexLogMayGoOnFromAnother(t *testing.T) {
	t.Parallel()
	const fork = `{"ordinal":10,"type":"session_meta","payload":{"id":"t2","history_base":{"thread_id":"t1","end_ordinal_exclusive":10}}}
{"ordinal":11,"type":"response_item","payload":{"type":"message","role":"user","content":"Merge them."}}`
	assert.Contains(t, mustRead(t, fork).Warnings[0], `"t1.jsonl"`)
	assert.Equal(t, opening, story(mustRead(t, sample(t, "codex.jsonl")+fork)))
}

// An agent may be at work while its log is imported, so the log can end after any line.
func TestImportingAGrowingLogGivesWhatTheWholeDoes(t *testing.T) {
	t.Parallel()
	context := func(s *projections.Session) (texts []string) {
		for _, e := range slices.Concat(projections.Entries(s.Path), s.Context) {
			texts = append(texts, e.ID+e.Text())
		}
		return texts
	}
	for _, name := range []string{"claude-code.jsonl", "codex.jsonl"} {
		var whole, grown projections.Session
		_, err := merge(t, &whole, mustRead(t, sample(t, name)))
		require.NoError(t, err)
		text, written := sample(t, name), ""
		for line := range strings.Lines(text) {
			written = text[:len(written)+len(line)]
			f, err := read(written, "")
			if err == nil {
				_, err = merge(t, &grown, f)
			}
			if err != nil {
				require.ErrorIs(t, err, ErrNoMessages, line)
			}
		}
		assert.Equal(t, context(&whole), context(&grown), name)
	}
}

func TestCallsInMessagesOfTheirOwnAreOneReply(t *testing.T) {
	t.Parallel()
	list := func(messages string) string {
		var lines []string
		for word := range strings.FieldsSeq(messages) {
			id := string(engine.JSONString(strings.ToUpper(word)))
			switch {
			case word == "u":
				lines = append(lines, `{"role":"user","content":"Go."}`)
			case word == strings.ToUpper(word):
				lines = append(lines, `{"role":"assistant","tool_calls":[{"id":`+id+`,"type":"function","function":{"name":"f","arguments":"{}"}}]}`)
			default:
				lines = append(lines, `{"role":"tool","tool_call_id":`+id+`,"content":"ok"}`)
			}
		}
		return strings.Join(lines, "\n")
	}
	// A capital is a call, and its small letter the result.
	for messages, want := range map[string]string{
		"u A B a b":       "Go., calls A calls B, A ok, B ok",
		"u A B C c a b":   "Go., calls A calls B calls C, C ok, A ok, B ok",
		"u A a B b":       "Go., calls A, A ok, calls B, B ok",
		"u A B b":         "Go., calls A, calls B, B ok",
		"u A u B a b":     "Go., calls A, Go., calls B, A ok, B ok",
		"u A B a b A B a": "Go., calls A calls B, A ok, B ok, calls A calls B, A ok",
	} {
		assert.Equal(t, want, strings.Join(story(mustRead(t, list(messages))), ", "), messages)
	}
}
