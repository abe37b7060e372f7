package importer

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

var samples = []string{"tree.jsonl", "linear.jsonl", "openai.json", "anthropic.json", "claude-code.jsonl", "codex.jsonl"}

func sample(t testing.TB, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(text)
}

func read(file, conversation string) (*File, error) {
	return readWithin(file, Options{Conversation: conversation, MaxDepth: 20})
}

func readWithin(file string, options Options) (*File, error) {
	text, err := textfile.Open(strings.NewReader(file), 1<<20)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	return Read(text, options)
}

func mustRead(t *testing.T, file string) *File {
	t.Helper()
	f, err := read(file, "")
	require.NoError(t, err)
	return f
}

// outline gives a message as its id, an aside in brackets, and a summary with what it covers. It leaves out other branches.
func outline(f *File) string {
	var words []string
	for _, item := range f.Items {
		switch {
		case item.Aside.Get("customType") == `"other-branch"`:
		case item.Aside != "":
			words = append(words, "["+item.ID+"]")
		case item.Through != "":
			words = append(words, item.ID+"<"+item.Through)
		default:
			words = append(words, item.ID)
		}
	}
	return strings.Join(words, " ")
}

// transcript spells out entries given as "type id parent", each with any further members after it.
func transcript(entries ...string) string {
	file := []byte(`{"type":"session","id":"s"}` + "\n")
	for _, e := range entries {
		w := append(strings.SplitN(e, " ", 4), "")
		if w[3] != "" {
			w[3] = "," + w[3]
		}
		parent := strings.Replace(`"`+w[2]+`"`, `"-"`, "null", 1)
		file = fmt.Appendf(file, `{"type":%q,"id":%q,"parentId":%s,"message":{"role":"user","content":"hi"}%s}`+"\n", w[0], w[1], parent, w[3])
	}
	return string(file)
}

func document(file, leaf string) string {
	lines := strings.Split(strings.TrimSpace(file), "\n")
	return fmt.Sprintf("{\"header\":%s,\n\"leafId\":%q,\"entries\":[\n%s]}", lines[0], leaf, strings.Join(lines[1:], ",\n"))
}

func page(document string) string {
	return "<!DOCTYPE html>\n<script\n  id=\"session-data\"\n  type=\"application/json\"\n>" + base64.StdEncoding.EncodeToString([]byte(document)) + "</script>"
}

func TestTheActiveBranchIsFollowed(t *testing.T) {
	t.Parallel()
	tree := sample(t, "tree.jsonl")
	for name, c := range map[string]struct{ file, want string }{
		"tree":                  {tree, "[trip] [model] u1 a1 [note] r1 a2 u3 a3 sum<a2 u4 a4 [new]"},
		"linear":                {sample(t, "linear.jsonl"), "[old] old-1 old-2 [old-3] old-4 old-5 old-6<old-2"},
		"page with a leaf":      {page(document(tree, "u2")), "[trip] [model] u1 a1 [note] r1 a2 u2"},
		"trajectory with a gap": {document(transcript("message a -", "message b marker"), "b"), "[s] a b"},
		"the later sibling":     {transcript("message a -", "message b a", "message c a"), "[s] a c"},
		"a last marker":         {transcript("message a -", "message b a", `leaf l b "targetId":"a"`), "[s] a"},
		"a side entry":          {transcript("message a -", `message b a "appendMode":"side"`, "message c a"), "[s] a c"},
		"a marker's own parent": {transcript("message a -", "message b a", `leaf l b "targetId":"a","appendParentId":"b"`, "message c b"), "[s] a c"},
		"a reset":               {transcript("message a -", "message b a", `reset r b "firstKeptEntryId":"b"`, "message c a"), "[s] a b r<a c"},
		"a summary first":       {transcript(`compaction c gone "summary":"x","firstKeptEntryId":"gone"`, "message a c"), "[s] c a"},
		"a summary of all":      {transcript("message a -", `compaction c a "summary":"x","firstKeptEntryId":"c"`), "[s] a c<a"},
		"other messages":        {transcript(`custom_message a - "content":"x"`, `branch_summary b a "summary":"x"`, "label l b"), "[s] a b [l]"},
	} {
		assert.Equal(t, c.want, outline(mustRead(t, c.file)), name)
	}
}

func TestOtherBranchesStayInTheLog(t *testing.T) {
	t.Parallel()
	var s projections.Session
	rewound := transcript("message a -", `message b a "note":"first try"`, "message c a")
	f := mustRead(t, rewound)
	assert.Equal(t, []string{"Set aside 1 entries that are not on the active branch."}, f.Warnings)
	_, err := merge(t, &s, f)
	require.NoError(t, err)
	var export strings.Builder
	require.NoError(t, WriteOpenClaw(&export, turn.TranscriptOf(&s), s.ID, s.Created))
	assert.Contains(t, export.String(), "first try")
	assert.Equal(t, "[s] a c", outline(mustRead(t, export.String())))

	_, err = merge(t, &s, mustRead(t, rewound+`{"type":"leaf","id":"l","parentId":"c","targetId":"b"}`))
	require.NoError(t, err)
	assert.Equal(t, "b", s.Leaf().ID)
}

func TestTimestampsAreNeverMadeUp(t *testing.T) {
	t.Parallel()
	items := mustRead(t, sample(t, "tree.jsonl")).Items
	assert.Equal(t, []int64{1772355602000, 0, 5}, []int64{items[2].Message.Timestamp, items[3].Message.Timestamp, items[5].Message.Timestamp})
	for text, want := range map[engine.JSON]int64{`"1970-01-01 01:00:02+0100"`: 2000, "2e3": 2000, `"1970-01-01T00:00:02"`: 0} {
		assert.Equal(t, want, millis(text), text)
	}
}

func TestAnthropicsBlocksBecomeTheEngines(t *testing.T) {
	t.Parallel()
	f := mustRead(t, sample(t, "anthropic.json"))
	var messages []engine.Message
	for _, item := range f.Items[1:] {
		messages = append(messages, item.Message)
	}
	got, err := json.Marshal(messages)
	require.NoError(t, err)
	assert.JSONEq(t, `[
		{"role":"user","content":[{"type":"text","text":"What is it?"},{"type":"image","data":"AAAA","mimeType":"image/png"}]},
		{"role":"assistant","content":[{"type":"thinking","thinking":"Zoom in.","thinkingSignature":"c2ln"},
			{"type":"thinking","thinking":"","thinkingSignature":"b3BhcXVl","redacted":true},
			{"type":"toolCall","id":"t1","name":"zoom","arguments":{"by":2}},{"type":"toolCall","id":"t2","name":"crop","arguments":{}}]},
		{"role":"toolResult","toolCallId":"t1","content":[{"type":"text","text":"zoomed"}]},
		{"role":"toolResult","toolCallId":"t2","content":[{"type":"text","text":"too small"}],"isError":true,"anthropic":{"cache_control":{}}},
		{"role":"user","content":[{"type":"text","text":"Well?"}]},
		{"role":"assistant","content":[{"type":"text","text":"A café."}]}]`, string(got))
	assert.Equal(t, anthropic, f.Format)
	assert.Contains(t, f.Items[0].Aside, "Be brief.")
}

func TestHowAFileIsSavedMakesNoDifference(t *testing.T) {
	t.Parallel()
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	for _, name := range samples {
		file := sample(t, name)
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		_, _ = zipper.Write([]byte(file))
		require.NoError(t, zipper.Close())
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
		require.NoError(t, err)
		for variant, text := range map[string]string{
			"mark": "\uFEFF" + file, "CRLF": strings.ReplaceAll(file, "\n", "\r\n"), "blank lines": "\n" + strings.ReplaceAll(file, "\n", "\n \n"),
			"no last newline": strings.TrimSpace(file), "gzip": zipped.String(), "zstd": string(encoder.EncodeAll([]byte(file), nil)), "UTF-16": wide,
		} {
			assert.Equal(t, mustRead(t, file), mustRead(t, text), "%s: %s", name, variant)
		}
	}
}

func TestEveryFormOfAListIsTheSame(t *testing.T) {
	t.Parallel()
	const a, b = `{"role":"user","content":"ok"}`, `{"role":"assistant","content":"ok"}`
	const list = "[" + a + "," + b + "," + a + "]"
	want := mustRead(t, list)
	require.Len(t, want.Items, 3)
	assert.NotEqual(t, want.Items[0].ID, want.Items[2].ID)
	for _, form := range [][2]string{
		{a + "\n" + b + "\n" + a, ""}, {`{"model":"m","messages":` + list + "}", ""},
		{`{"id":"x","messages":[` + b + "]}\n" + `{"id":7,"messages":` + list + "}", "7"},
		{`[{"messages":[` + b + `]},{"messages":` + list + "}]", "2"}, {list + "\n[" + b + "]", "1"},
	} {
		got, err := read(form[0], form[1])
		require.NoError(t, err, form)
		assert.Equal(t, want, got, form)
	}
}

func TestAListAsAScriptWritesIt(t *testing.T) {
	t.Parallel()
	f := mustRead(t, `[{"role":"user","content":[{"type":"input_text","text":"a"}],"timestamp":1700000000.25},
		{"role":"assistant","content":[{"type":"output_text","text":"b","annotations":[]}],"timestamp":1700000001000},
		{"role":"tool","tool_call_id":"c","content":null}]`)
	var got []string
	for _, item := range f.Items {
		got = append(got, fmt.Sprintf("%s %q %d", item.Message.Role, item.Message.Text(), item.Message.Timestamp))
	}
	assert.Equal(t, []string{`user "a" 1700000000250`, `assistant "b" 1700000001000`, `toolResult "" 0`}, got)
	assert.Empty(t, f.Warnings)
}

func TestWhatNoPromptWillHoldIsNamed(t *testing.T) {
	t.Parallel()
	f := mustRead(t, transcript(`custom_message a - "content":"x","excludeFromContext":true`, "Message b a", "label c a")+
		`{"type":"message","message":{"role":"user","content":[{"type":"image","data":"<redacted>"}]}}`)
	assert.Equal(t, []string{`These are kept, but no prompt will hold them: "Message" entries, "custom" messages, "missingImage" blocks.`}, f.Warnings)
}

func TestOpenClawsOwnRolesAreTheUsersMessages(t *testing.T) {
	t.Parallel()
	f := mustRead(t, transcript(`custom_message a - "content":"a note"`, `branch_summary b a "summary":"tried Redis"`)+
		`{"type":"message","id":"c","parentId":"b","message":{"role":"bashExecution","command":"make","output":"no rule","exitCode":2}}`)
	require.Len(t, f.Items, 4)
	for i, want := range []string{"a note", "tried Redis", "exit code 2.]\n$ make\nno rule"} {
		assert.Equal(t, engine.RoleUser, f.Items[i+1].Message.Role)
		assert.Contains(t, f.Items[i+1].Message.Text(), want)
	}
	assert.Empty(t, f.Warnings)
}

func TestATornLastLineIsReported(t *testing.T) {
	t.Parallel()
	whole := transcript("message a -")
	for _, tail := range []string{`{"type":"mess`, "{\"type\":\"Z\xc3", `{"type":"x",` + "\r\n\r\n", "{\"ty\x00\x00", "\x00\x00"} {
		f := mustRead(t, whole+tail)
		assert.Equal(t, "[s] a", outline(f))
		assert.Equal(t, []string{"Line 3 is left out: the file stops in the middle of it."}, f.Warnings)
	}
}

func TestRefusalsNameTheLineAndTheCause(t *testing.T) {
	t.Parallel()
	const hi = `{"role":"user","content":"hi"}`
	for _, c := range [][2]string{
		{"\n", "the file is empty"},
		{"SQLite format 3\x00", "/export-session.*session-branch.json.*zst"},
		{"Dear diary", "line 1: this is not valid JSON.*These can be read"},
		{`{"a":1}`, "line 1: this is not a transcript of a known kind. These can be read: .*Claude Code.*Codex"},
		{"[section]", "These can be read"},
		{`{"messages":[{"type":"user","content":"hi"}]}`, `"role".*These can be read`},
		{`{"type":"user","uuid":"u","sessionId":"s","message":{"role":"user","parts":[]}}`, `no "content".*These can be read`},
		{"[]", "holds no messages"},
		{`{"type":"mode","sessionId":"s"}`, "holds no messages"},
		{`{"type":"mode","sessionId":"s"}` + "\n[]", `line 2: .*"type"`},
		{`{"type":"user","uuid":"u","sessionId":"s","message":{"content":7}}`, "line 1: content"},
		{sample(t, "codex.jsonl") + `{"type":"session_meta","payload":{"id":"t2"}}`, "line 23: a second session"},
		{sample(t, "codex.jsonl") + `{"type":"response_item","payload":{"type":"function_call_output"}}`, "line 23: call_id"},
		{sample(t, "codex.jsonl") + `{"type":"event_msg","payload":{"type":"thread_rolled_back","num_turns":"1"}}`, "line 23: num_turns"},
		{sample(t, "claude-code.jsonl") + `{"type":"user","uuid":"z","parentUuid":null,"sessionId":"s2","message":{"content":"Hi"}}`, "line 22: a second session"},
		{"<html>", "no element"},
		{page(document(transcript("message a -"), "a"))[:90], "line 5: session-data is cut short"},
		{page(document(transcript("message a -"), "b")), `leafId "b"`},
		{document(transcript("message a -", `custom b a "data":"[Truncated]"`), "b"), `line 4: this session-branch.json has "\[Truncated\]"`},
		{transcript("message a -") + "{\"type\n" + `{"type":"x"}`, "line 3: this is not valid JSON"},
		{transcript("message a -") + "oops", "line 3: this is not valid JSON"},
		{transcript("message a -", "message a a"), `line 3: the entry at line 2 has the id "a" too`},
		{transcript("message a -", "message b gone"), `line 3: its parentId, "gone", is no earlier`},
		{transcript("message a b", "message b a"), "line 2: .*cycle"},
		{transcript("message a a"), "line 2: .*cycle"},
		{transcript("message a -", `leaf l a "targetId":"gone"`), "line 3: its targetId"},
		{transcript("message a -", "compaction c a"), `line 3: .*"summary"`},
		{transcript("message a -", `compaction c a "summary":"x","firstKeptEntryIndex":9`), "line 3: firstKeptEntryIndex"},
		{transcript("message " + strings.Repeat("x", 300) + " -"), "line 2: an id must"},
		{transcript("message a -") + transcript(), "line 3: a second session"},
		{transcript() + `{"type":"message","message":{"role":"user","content":7}}`, "line 2: content must be"},
		{"[\n" + hi + ",\n{\"role\":\"user\",\"content\":\"caf\xe9\"}]", "line 3: the text is not valid UTF-8"},
		{"[\n" + hi + ",\n\n" + hi + hi + "\n]", "line 4: this is not valid JSON"},
		{"[\n" + hi + ",\n", "line 1: the file ends before"},
		{"{\"messages\":[\n" + hi + ",\n" + `{"role":"tool","content":"x"}]}`, `line 3, messages\[1\]: tool_call_id`},
		{hi + "\n" + `{"role":"human","content":"x"}`, `line 2: .*"role"`},
		{`{"role":"user","content":[{"type":"tool_result"}]}`, `line 1: content\[0\]: tool_use_id`},
		{`{"role":"user","content":` + strings.Repeat("[", 30) + strings.Repeat("]", 30) + "}", "line 1: .*max-json-depth"},
		{`{"id":"a","messages":[]}` + "\n" + `{"id":"b","messages":[]}`, `2 conversations.*--conversation.*"a", "b"`},
	} {
		_, err := read(c[0], "")
		if assert.Error(t, err, c[0]) {
			assert.Regexp(t, c[1], err.Error())
		}
	}
}
