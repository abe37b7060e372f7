package projections

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// maxTitleBytes bounds what a head keeps of a user's words.
const maxTitleBytes = 120

// Listing is what a person tells a session by in a list. It holds users' words, and goes with the rest of the head at a deletion.
type Listing struct {
	// Named is the latest title that the client had a model write, and Opening the user's first words.
	Named   string `json:"named,omitempty"`
	Opening string `json:"opening,omitempty"`
	// Client names the program that sent the latest turn.
	Client string `json:"client,omitempty"`
	// Active is when the conversation last moved. Timers, engines and side calls do not move it.
	Active time.Time `json:"active,omitzero"`
	// SideCalls counts them all, and Mistaken those that were first committed as turns.
	SideCalls int `json:"sideCalls,omitempty"`
	Mistaken  int `json:"mistaken,omitempty"`
	// LastMistaken is the entry of the latest of those. A request that fails and is retried leaves it twice.
	LastMistaken string `json:"lastMistaken,omitempty"`
}

// Title is empty until the user has said something.
func (l *Listing) Title() string { return cmp.Or(l.Named, l.Opening) }

func (l *Listing) apply(e events.Event, before *Head) {
	open, isActivity := before.Turn, false
	switch d := e.Data.(type) {
	case *events.Created, *events.CommandAnswered:
		isActivity = true
	case *events.Admitted:
		l.Client = cmp.Or(d.Client, l.Client)
		isActivity = !d.Heartbeat && !open.Heartbeat
		entries := d.Entries
		if before.Origin != nil { // a sub-agent's task may come after its parent's open turn
			entries = entries[afterLastReply(entries):]
		}
		if isActivity {
			l.open(entries)
		}
	case *events.Committed:
		isActivity = len(d.Entries) > 0 && !d.Heartbeat && !open.Heartbeat
		if isParents := before.Origin != nil && d.Reason == events.CommitHistory; isActivity && !isParents {
			l.open(d.Entries)
		}
	case *events.Planned:
		if d.Purpose == events.PurposeSide {
			l.SideCalls++
		}
	case *events.Replied:
		l.Named, isActivity = cmp.Or(d.Title, l.Named), d.Prompt == "" && !open.Heartbeat
	case *events.Branched:
		if d.SideCall == "" {
			break
		}
		if d.SideCall != l.LastMistaken {
			l.Named, l.LastMistaken = cmp.Or(d.Title, l.Named), d.SideCall
			l.SideCalls++
			l.Mistaken++
		}
		if d.Length == 0 {
			l.Opening = ""
		}
	}
	if isActivity {
		l.Active = e.Time()
	}
}

func (l *Listing) open(entries []engine.Entry) {
	if l.Opening == "" || bareCommand.MatchString(l.Opening) {
		l.Opening = cmp.Or(firstSentence(FirstWords(entries)), l.Opening)
	}
}

// firstSentence passes over the end of one that is too short to tell a session by.
func firstSentence(line string) string {
	const leastBytes = 40
	for i := leastBytes; i < len(line); i++ {
		if line[i] == ' ' && strings.IndexByte(".?!", line[i-1]) >= 0 {
			return line[:i]
		}
	}
	return line
}

func afterLastReply(entries []engine.Entry) int {
	for i, e := range slices.Backward(entries) {
		if e.Role == engine.RoleAssistant {
			return i + 1
		}
	}
	return 0
}

// FirstWords returns the start of the first thing that a user has typed, on one line.
func FirstWords(entries []engine.Entry) string {
	for _, e := range entries {
		if e.Role != engine.RoleUser {
			continue
		}
		for _, block := range e.Content {
			if words := afterBoilerplate(block.Text); words != "" && (len(words) > maxTagBytes || !agentNote.MatchString(words)) {
				return Headline(words)
			}
		}
	}
	return ""
}

// Headline returns the start of a text, on one line.
func Headline(text string) string {
	text = strings.TrimSpace(text)
	end := min(len(text), maxTitleBytes)
	line := strings.Join(strings.Fields(strings.ToValidUTF8(text[:end], "")), " ")
	if end < len(text) {
		line += "…"
	}
	return line
}

// maxTagBytes bounds the text that a pattern is tried on.
const maxTagBytes = 1024

var (
	// Agents wrap what they add to a message in elements of their own, some under a heading. Those have
	// names that HTML's do not, such as system-reminder, environment_context and INSTRUCTIONS.
	agentElement = regexp.MustCompile(`^(?:#[^\n]*\n\s*)?<([a-z]+[-_][\w-]+|[A-Z]{4,}|task)(?: [^<>\n]*)?>`)
	// Some wrap the user's own words too.
	usersElement = regexp.MustCompile(`^(?:task|user[-_](?:query|message|request|input))$`)
	// A block that is only a remark in brackets, or the header of the block after it, is an agent's too.
	agentNote = regexp.MustCompile(`^(?:\[[A-Z][^\[\]\n]*\]|(?:[\w ]+: .*\n){2,}[\w ]+:)$`)
	// A command to the agent, such as /model, is a title only until something else is said.
	bareCommand = regexp.MustCompile(`^/[\w-]+$`)
)

func afterBoilerplate(text string) string {
	for {
		text = strings.TrimSpace(text)
		tag := agentElement.FindStringSubmatch(text[:min(len(text), maxTagBytes)])
		if tag == nil {
			return text
		}
		inside, after, closed := strings.Cut(text[len(tag[0]):], "</"+tag[1]+">")
		switch {
		case !closed:
			return text
		case usersElement.MatchString(tag[1]):
			return strings.TrimSpace(inside)
		}
		text = after
	}
}
