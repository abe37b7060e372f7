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
	// commonWords are in every turn.
	commonWords = "parcel"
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

// readByModel is all the text that a result puts into a prompt.
func readByModel(result engine.AssembleResult) string {
	return result.SystemPromptAddition + quote(result.Messages)
}

// opening returns the first sentence of an entry that was made here, which no other has.
func opening(e engine.Entry) string {
	sentence, _, _ := strings.Cut(e.Text(), ".")
	return sentence
}

func (s *session) message(role engine.Role, what string, sentences int) engine.Message {
	filler := strings.Repeat(" The parcel left the depot on time and arrived whole.", sentences)
	return engine.NewMessage(role, fmt.Sprintf("%s %d on %s.%s", what, s.turns, s.topic, filler))
}

func (s *session) say(role engine.Role, what string, sentences int) engine.Entry {
	return newEntry(s.message(role, what, sentences))
}

// nextTurn makes a turn with one step of tool calls. No two entries say the same.
func (s *session) nextTurn() []engine.Entry {
	s.turns++
	question, answer := s.say(engine.RoleUser, "Question", 4), s.say(engine.RoleAssistant, "Answer", 8)
	return slices.Concat([]engine.Entry{question}, s.nextStep(), []engine.Entry{answer})
}

// nextStep makes two parallel tool calls, and their results.
func (s *session) nextStep() []engine.Entry {
	calls := s.message(engine.RoleAssistant, "Looking up order", 0)
	var results []engine.Entry
	for i, record := range []struct {
		what      string
		sentences int
	}{{"Record of order", 20}, {"Receipt of order", 8}} {
		id := fmt.Sprintf("call_%d_%d", s.turns, i)
		calls.Content = append(calls.Content, engine.Block{
			Type: engine.BlockToolCall, ID: id, Name: tool, Arguments: engine.JSON(fmt.Sprintf(`{"order":%d}`, s.turns)),
		})
		result := s.message(engine.RoleToolResult, record.what, record.sentences)
		result.ToolCallID, result.ToolName = id, tool
		results = append(results, newEntry(result))
	}
	return append([]engine.Entry{newEntry(calls)}, results...)
}
