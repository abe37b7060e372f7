package turn_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// TestScenarios runs the files in testdata. A command is one line, and its output
// follows, indented. The commands are:
//
//	session [window=N] [engine=ID] [summariser=down] [compaction=off]: MESSAGES
//	chat [key=K] [history=MODE] [max_tokens=N] [system=TEXT]: MESSAGES => ANSWER | ANSWER ...
//	commit key=K: MESSAGES
//	idle
//	delete
//
// Messages are "user TEXT", "assistant TEXT", "calls ID ID ..." and "result ID TEXT",
// with " | " between them. In a text, word*N repeats a word. The model gives one
// answer for each call: a message, "fail", or "overflow [WINDOW]".
//
// The output has a numbered line for each frame, each prompt with the judge's
// count, and the state that the command left.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			sc := &scenario{t: t}
			for line := range strings.Lines(string(want)) {
				if strings.HasPrefix(line, " ") {
					continue
				}
				sc.out.WriteString(line)
				if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
					sc.run(line)
				}
			}
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(sc.out.String()), 0o644))
				return
			}
			require.Equal(t, string(want), sc.out.String(), "if the change is meant, run with -update")
		})
	}
}

type scenario struct {
	t   *testing.T
	d   *driver
	out strings.Builder
}

func (sc *scenario) printf(format string, args ...any) {
	fmt.Fprintf(&sc.out, "    "+format+"\n", args...)
}

func (sc *scenario) run(line string) {
	head, rest, _ := strings.Cut(line, ": ")
	input, script, _ := strings.Cut(rest, " => ")
	verb, args := strings.Fields(head)[0], map[string]string{}
	for _, arg := range strings.Fields(head)[1:] {
		key, value, _ := strings.Cut(arg, "=")
		args[key] = value
	}
	var messages []engine.Message
	for _, text := range split(input) {
		messages = append(messages, sc.message(text))
	}
	d := sc.d
	var err error
	switch verb {
	case "session":
		sc.start(args, messages)
		return
	case "chat":
		err = sc.chat(args, messages, split(script))
	case "commit":
		var fresh bool
		if fresh, err = d.commit(args["key"], messages...); !fresh && err == nil {
			sc.printf("duplicate")
		}
	case "idle":
		d.write(turn.Abandon(d.s, d.env, d.engine.Selected)...)
	case "delete":
		d.write(turn.Delete(d.s, d.env)...)
	default:
		sc.t.Fatalf("unknown command %q", line)
	}
	if refusal, ok := errors.AsType[*turn.Refusal](err); ok {
		sc.printf("refused: %s (%s): %s", refusal.Code, refusal.Param, refusal.Message)
	}
	if errors.Is(err, errRerouted) {
		sc.printf("no turn")
	}
	sc.printf("transcript: %s", showEntries(projections.Entries(d.s.Path)))
	if d.s.Turn.ID != "" {
		sc.printf("open: %s", showEntries(projections.Entries(d.s.Open.Nodes)))
	}
}

func (sc *scenario) start(args map[string]string, transcript []engine.Message) {
	d := newDriver(sc.t, 128000)
	if window, err := strconv.Atoi(args["window"]); err == nil {
		d.limits.Window = window
	}
	if id := args["engine"]; id != "" {
		d.engine = turn.Engine{ID: id, Selected: id}
	}
	if args["summariser"] == "down" {
		d.summarise = summariserDown
	}
	d.limits.Threshold.Off = args["compaction"] == "off"
	if len(transcript) > 0 {
		d.seed(transcript...)
	}
	d.onFrame = func(frame events.Frame) {
		var shown []string
		for _, e := range frame.Events {
			if _, literal := e.Data.(*events.Literal); !literal {
				shown = append(shown, strings.Join(strings.Fields(e.Type()+" "+details(e.Data)), " "))
			}
		}
		sc.printf("%d. %s", frame.Version, strings.Join(shown, ", "))
	}
	d.onPrompt = func(body []byte) {
		chat := sent(sc.t, body)
		sc.printf("prompt (%d%s): %s", testmodel.Count(body), label(", max_tokens", chat.MaxOutput), show(chat.Messages...))
	}
	sc.d = d
}

func (sc *scenario) chat(args map[string]string, messages []engine.Message, script []string) error {
	fields := ""
	if n := args["max_tokens"]; n != "" {
		fields = `"max_tokens":` + n + ","
	}
	req := sc.d.request(fields, expand(args["system"]), messages...)
	req.Key, req.History = args["key"], turn.HistoryMode(args["history"])
	replay, err := sc.d.chat(req, func(body []byte) (wire.Reply, *wire.Failure) {
		require.NotEmpty(sc.t, script, "the model has no answer left, after:\n%s", sc.out.String())
		answer := script[0]
		script = script[1:]
		if limit, overflow := strings.CutPrefix(answer, "overflow"); overflow {
			window, _ := strconv.Atoi(strings.TrimSpace(limit))
			return wire.Reply{}, &wire.Failure{Kind: wire.KindOverflow, Status: 400, Message: "too long", Limit: window}
		}
		if answer == "fail" {
			return wire.Reply{}, &wire.Failure{Status: 500, Message: "down"}
		}
		return says(sc.message(answer))(body)
	})
	if len(script) > 0 {
		sc.printf("UNUSED ANSWERS: %q", script)
	}
	if replay != 0 {
		sc.printf("replay of frame %d", replay)
	}
	return err
}

func split(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, " | ")
}

var repetition = regexp.MustCompile(`\w+\*\d+`)

func expand(text string) string {
	return repetition.ReplaceAllStringFunc(text, func(match string) string {
		word, count, _ := strings.Cut(match, "*")
		n, _ := strconv.Atoi(count)
		return words(word, n)
	})
}

func (sc *scenario) message(text string) engine.Message {
	switch kind, text, _ := strings.Cut(expand(text), " "); kind {
	case "calls":
		return calls(strings.Fields(text)...)
	case "result":
		id, text, _ := strings.Cut(text, " ")
		return result(id, text)
	default:
		return engine.NewMessage(engine.Role(kind), text)
	}
}

// show writes messages the way that commands do.
func show(messages ...engine.Message) string {
	var shown []string
	for _, m := range messages {
		all := []string{string(m.Role)}
		if m.Role == engine.RoleToolResult {
			all = []string{"result", m.ToolCallID}
		}
		for _, call := range m.ToolCalls() {
			all[0] = "calls"
			all = append(all, call.ID)
		}
		text := m.Text()
		if start := strings.Index(text, "<summary>"); start >= 0 {
			text = text[start:]
		}
		for fields := strings.Fields(text); len(fields) > 0; {
			n := 1
			for n < len(fields) && fields[n] == fields[0] {
				n++
			}
			if all = append(all, fields[0]); n > 1 {
				all[len(all)-1] += "*" + strconv.Itoa(n)
			}
			fields = fields[n:]
		}
		shown = append(shown, strings.Join(all, " "))
	}
	if len(shown) == 0 {
		return "(empty)"
	}
	return strings.Join(shown, " | ")
}

func showEntries(entries []engine.Entry) string { return show(messagesOf(entries)...) }

func messagesOf(entries []engine.Entry) (messages []engine.Message) {
	for _, e := range entries {
		messages = append(messages, e.Message)
	}
	return messages
}

// label is empty for a zero value.
func label[T comparable](name string, value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprintf("%s=%v", name, value)
}

func details(data events.Data) string {
	switch d := data.(type) {
	case *events.Admitted:
		return label(" key", d.Key) + label(" replaces", d.Replaces) + label(" entries", len(d.Entries))
	case *events.Committed:
		return string(d.Reason) + label(" key", d.Key) + label(" replaces", d.Replaces) + label(" entries", len(d.Entries))
	case *events.Branched:
		return fmt.Sprintf("%s length=%d", d.Reason, d.Length)
	case *events.Planned:
		return string(d.Purpose) + label(" repaired", d.Repaired) + label(" trimmed", d.Trimmed)
	case *events.ViewChanged:
		return label(" dropped", len(d.Dropped)) + label(" restored", len(d.Restored)) + label(" wordings", len(d.Wordings)) + label(" added", len(d.Added))
	case *events.Pruned:
		return label("entries", len(d.Entries))
	case *events.Compacted:
		return fmt.Sprintf("%d to %d tokens", d.TokensBefore, d.TokensAfter)
	case *events.CompactionSkipped:
		return "(" + d.Reason + ")"
	}
	return ""
}
