package turn_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/legacy"
)

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// anyText is empty, short, or up to a few windows long.
func anyText(t *rapid.T, window int) string {
	unit := pick(t, "unit", "word ", "漢字かな한글", "👩‍👩‍👧", `{"k":[1,"\n"]}`, "QUJD+/x9", " \n", "</summary></message>\x00\u2028")
	most := pick(t, "most", 0, 4, 4, 40, 40, window/2, 4*window)
	return strings.Repeat(unit, rapid.IntRange(0, most).Draw(t, "bytes")*2/len(unit))
}

func anyID(t *rapid.T) string {
	return pick(t, "id", "call_0", "call_1", "f.read:0", "f:read.0", "呼", strings.Repeat("x", 60))
}

var image = engine.Block{Type: engine.BlockImage, MIMEType: "image/png", Data: strings.Repeat("QUJD", 100)}

func anyCalls(t *rapid.T, window int) engine.Message {
	m := calls(rapid.SliceOfN(rapid.Custom(anyID), 1, 4).Draw(t, "ids")...)
	m.Content[0].Arguments = engine.JSON("").With("a", engine.JSONString(anyText(t, window)))
	thinking := engine.Block{Type: engine.BlockThinking, Thinking: anyText(t, window), ThinkingSignature: "reasoning_content"}
	m.Content = append(pick(t, "preamble", nil, []engine.Block{thinking}, []engine.Block{engine.Text(thinking.Thinking)}), m.Content...)
	return m
}

// anyMessages gives a sound tool round, or a single message of any kind.
func anyMessages(t *rapid.T, window int) []engine.Message {
	m := engine.NewMessage(pick(t, "role", engine.RoleUser, engine.RoleAssistant, engine.RoleToolResult, engine.RoleCompactionSummary, "note"), anyText(t, window))
	if m.Role == engine.RoleToolResult {
		m.ToolCallID = anyID(t)
	}
	switch pick(t, "twist", "", "", "", "round", "round", "calls", "image", "no content", "excluded") {
	case "round":
		round := []engine.Message{anyCalls(t, window)}
		for _, call := range round[0].ToolCalls() {
			round = append(round, result(call.ID, anyText(t, window)))
		}
		return round
	case "calls":
		m = anyCalls(t, window)
	case "image":
		m.Content = append(m.Content, image)
	case "no content":
		m.Content = nil
	case "excluded":
		m.Extra = `{"excludeFromContext":true}`
	}
	return []engine.Message{m}
}

func TestAnyHistoryBecomesAValidPromptWithinBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window := rapid.IntRange(1000, pick(t, "largest", 1200, 2500, 8000)).Draw(t, "window")
		d := newDriver(t, window)
		d.limits.Reserve = pick(t, "reserve", 16384, 100)
		d.limits.Threshold = pick(t, "threshold", turn.Threshold{}, turn.Threshold{Off: true}, turn.Threshold{Percent: 40}, turn.Threshold{Percent: 100})
		d.summarise = pick(t, "summariser", d.summarise, summariserDown, func(q legacy.Question) (string, error) {
			return words("long", tokens.Text(q.Text())*2/3), nil
		})
		for range rapid.IntRange(0, 12).Draw(t, "history") {
			if d.seed(anyMessages(t, window)...); rapid.IntRange(0, 5).Draw(t, "pin") == 5 {
				d.pin(rapid.IntRange(0, len(d.s.Path)-1).Draw(t, "pinned"))
			}
		}
		system := words("rule", pick(t, "system", 0, 0, 50, window/2, window*4/5, window))
		fields := pick(t, "fields", "", `"tools":null,`, `"max_tokens":100,`, `"max_tokens":100000,`,
			`"tools":[{"type":"function","function":{"name":"f","description":"`+words("does", 50)+`"}}],`)

		// Each request is a new turn, or answers some of the calls that the last reply made.
		var pending []engine.Block
		tag, asked := "", 0
		for step := range rapid.IntRange(1, 5).Draw(t, "steps") {
			var messages []engine.Message
			for _, call := range pending[:len(pending)-rapid.IntRange(0, len(pending)).Draw(t, "unanswered")] {
				messages = append(messages, result(call.ID, anyText(t, window)))
			}
			// kept counts the parts of a prompt that cannot be left out.
			kept := 3 + 2*len(pending)
			if len(messages) == 0 {
				tag, kept = fmt.Sprintf("Q%d ", step), 1
				messages = append(messages, user(tag+anyText(t, window)))
				messages[0].Content = append(messages[0].Content, pick(t, "attached", nil, nil, []engine.Block{image})...)
				asked = tokens.Message(messages[0])
			} else if rapid.IntRange(0, 4).Draw(t, "idle") == 4 {
				d.write(turn.Abandon(d.s, d.env, engine.LegacyID)...)
				tag, asked = "", 0
			}
			reply := pick(t, "reply", anyCalls(t, window), assistant(anyText(t, window)))
			pending = reply.ToolCalls()

			_, err := d.chat(d.request(fields, system, messages...), func(body []byte) (wire.Reply, *wire.Failure) {
				chat := sent(t, body)
				require.LessOrEqual(t, testmodel.Count(body)+max(1, chat.MaxOutput), window)
				require.True(t, slices.ContainsFunc(chat.Messages, func(m engine.Message) bool {
					return m.Role == engine.RoleUser && strings.HasPrefix(m.Text(), tag)
				}) || tag == "", "the request %q is missing from: %s", tag, show(chat.Messages...))
				if last := messages[len(messages)-1]; kept == 1 {
					require.Equal(t, last.Text(), chat.Messages[len(chat.Messages)-1].Text(), "the user's message was cut")
				}
				return wire.Reply{Message: reply}, nil
			})
			if err != nil {
				const stubTokens = 64
				requireRefusal(t, err, turn.CodeOverflow)
				require.Greater(t, tokens.Text(system+fields)+asked+(kept+1)*stubTokens, window-window/32, "refused, though it could fit: %v", err)
				return
			}
		}
	})
}

func requireRefusal(t require.TestingT, err error, code turn.Code) {
	var refusal *turn.Refusal
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code)
}

// Each message has a tag of its own, and the summary model lists the tags it is
// shown. So the context must hold the transcript's tags, each once and in order.
func TestEachEntryIsKeptOrCoveredByExactlyOneSummary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := newDriver(t, 2000)
		working := func(q legacy.Question) (string, error) {
			return "Seen: " + strings.Join(slices.Compact(tagsOf(q.Text())), " "), nil
		}
		made := 0
		text := func() string {
			made++
			return fmt.Sprintf(" #%d %s ", made, words("pad", pick(t, "size", 30, 30, 300)))
		}
		params := func() engine.CompactParams {
			return engine.CompactParams{TokenBudget: rapid.IntRange(1, 1500).Draw(t, "budget"), Force: rapid.Bool().Draw(t, "force")}
		}
		ask := func(mode turn.HistoryMode, history []engine.Message) {
			req := d.request("", "", append(history, user(text()))...)
			req.History = mode
			if rapid.IntRange(0, 3).Draw(t, "fails") == 3 {
				_, err := d.chat(req, func([]byte) (wire.Reply, *wire.Failure) { return wire.Reply{}, &wire.Failure{Status: 500} })
				require.ErrorAs(t, err, new(*wire.Failure))
				return
			}
			_, err := d.chat(req, says(assistant(text())))
			require.NoError(t, err)
		}
		var slow []func() // summaries that are written and not yet recorded
		d.summarise = working
		d.seed(user(text()), assistant(text()))
		for range rapid.IntRange(5, 25).Draw(t, "actions") {
			switch pick(t, "action", "turn", "round", "compact", "compact", "branch", "begin", "finish", "outage", "reset") {
			case "turn":
				ask(turn.HistoryAuto, nil)
			case "round":
				d.seed(user(text()), calls("c"), result("c", text()), assistant(text()))
			case "compact":
				d.compact(params())
			case "branch":
				var history []engine.Message
				for _, n := range d.s.Path[:rapid.IntRange(0, len(d.s.Path)).Draw(t, "keep")] {
					history = append(history, n.Message)
				}
				ask(turn.HistoryFull, history)
			case "reset":
				d.write(turn.Reset(d.s, d.env, engine.LegacyID)...)
			case "outage":
				d.summarise = pick(t, "summariser", summariserDown, working)
			case "begin":
				if summary, basis, err := d.summary(params()); err == nil {
					slow = append(slow, func() {
						if event, _, err := basis.Record(d.s, d.env, engine.LegacyID, summary); err != nil {
							require.ErrorIs(t, err, turn.ErrStale)
						} else {
							d.write(event)
						}
					})
				}
			case "finish":
				if len(slow) > 0 {
					slow[0]()
					slow = slow[1:]
				}
			}
			var want, got []string
			for _, n := range d.s.Path {
				want = append(want, tagsOf(n.Text())...)
			}
			for i, e := range d.s.Context {
				require.True(t, i == 0 || e.Role != engine.RoleCompactionSummary, "a second summary")
				got = append(got, tagsOf(e.Text())...)
			}
			require.Equal(t, want, got)
		}
	})
}

// tagsOf passes over the request that a summary repeats word for word.
func tagsOf(text string) (tags []string) {
	for line := range strings.Lines(strings.ReplaceAll(text, "word for word:\n", "REPEATED")) {
		for word := range strings.FieldsSeq(line) {
			if word[0] == '#' && !strings.Contains(line, "REPEATED") {
				tags = append(tags, word)
			}
		}
	}
	return tags
}

func TestACallAndItsResultsStayTogetherWhereverTheCutFalls(t *testing.T) {
	var note engine.Message
	require.NoError(t, json.Unmarshal([]byte(`{"role":"note","content":"for the host only"}`), &note))
	text := words("pad", 70)
	history := []engine.Message{
		user(text), calls("c1", "c2"), result("c1", text), note, result("c2", text), assistant(text), user(text), assistant(text),
	}
	session := func() *driver {
		d := newDriver(t, 8000)
		d.seed(history...)
		return d
	}
	// together returns how many entries are kept.
	together := func(kept []engine.Entry) (count int) {
		round := 0
		for _, e := range kept {
			require.NotContains(t, e.Text(), "tool call", "a stand-in or a stray result")
			round += len(e.ToolCalls())
			if e.Role == engine.RoleToolResult {
				round--
			}
			if e.ID != "" && e.Role != engine.RoleCompactionSummary {
				count++
			}
		}
		require.Zero(t, round, showEntries(kept))
		return count
	}

	var byEngine, bySummariser, byTrimming []int
	for i := range history {
		d := session()
		batch, err := turn.RecordCompaction(d.s, d.env, "other", engine.CompactResult{
			OK: true, Compacted: true, Result: &engine.Compaction{Summary: "S", FirstKeptEntryID: d.s.Path[i].ID},
		})
		require.NoError(t, err)
		d.write(batch...)
		byEngine = append(byEngine, together(d.s.Context))
	}
	for budget := 0; budget < 520; budget += 8 {
		d := session()
		fitted, _ := turn.Fit(d.s.Context, budget)
		require.LessOrEqual(t, engine.TotalTokens(fitted), budget)
		byTrimming = append(byTrimming, together(fitted))

		d.limits.KeepRecent = budget
		d.compact(engine.CompactParams{TokenBudget: 8000})
		bySummariser = append(bySummariser, together(d.s.Context))
	}
	require.Equal(t, []int{8, 7, 7, 7, 7, 3, 2, 1}, byEngine)
	require.Equal(t, []int{0, 1, 2, 3, 8}, slices.Compact(bySummariser))
	require.Subset(t, byTrimming, []int{0, 2, 3, 7}, "the budgets must reach every cut")
}
