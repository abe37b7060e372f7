package conformance

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

const (
	// longHistory turns, of about 600 tokens each, outgrow turnBudget.
	longHistory    = 12
	entriesPerTurn = 5
	turnBudget     = 6000
	// ampleBudget holds any history here, so it shows all that an engine would send.
	ampleBudget = 100_000

	model = "conformance"
	tool  = "lookup"
)

// A topic is a random word in every entry of a stretch of conversation. Summaries
// repeat it, so it shows where a text came from even after it was summarised.
var topics = regexp.MustCompile(`topic-[A-Z2-7]{10}`)

func newTopic() string { return "topic-" + rand.Text()[:10] }

// summarise stands in for a model.
func summarise(texts ...string) string {
	found := topics.FindAllString(strings.Join(texts, "\n"), -1)
	slices.Sort(found)
	return "The conversation was about orders: " + strings.Join(slices.Compact(found), ", ") + "."
}

// quote writes out what a model would read of entries.
func quote(entries []engine.Entry) string {
	var text strings.Builder
	for _, e := range sendable(entries) {
		text.WriteString(transcript.Quote(e.Message))
	}
	return text.String()
}

// nextTurn makes a turn with two parallel tool calls. No two entries say the same.
func (s *session) nextTurn() []engine.Entry {
	s.turns++
	say := func(role engine.Role, what string, sentences int) engine.Message {
		filler := strings.Repeat(" The parcel left the depot on time and arrived whole.", sentences)
		return engine.NewMessage(role, fmt.Sprintf("%s %d on %s.%s", what, s.turns, s.topic, filler))
	}
	calls := say(engine.RoleAssistant, "Looking up order", 0)
	var results []engine.Entry
	for i, sentences := range []int{20, 8} {
		id := fmt.Sprintf("call_%d_%d", s.turns, i)
		calls.Content = append(calls.Content, engine.Block{
			Type: engine.BlockToolCall, ID: id, Name: tool, Arguments: engine.JSON(fmt.Sprintf(`{"order":%d}`, s.turns)),
		})
		result := say(engine.RoleToolResult, "Record of order", sentences)
		result.ToolCallID, result.ToolName = id, tool
		results = append(results, newEntry(result))
	}
	return []engine.Entry{
		newEntry(say(engine.RoleUser, "Question", 4)), newEntry(calls), results[0], results[1],
		newEntry(say(engine.RoleAssistant, "Answer", 8)),
	}
}
