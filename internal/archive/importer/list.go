package importer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// readConversation reads the only one of all, or the one that is wanted.
func (f *File) readConversation(all values, wanted string) error {
	const maxNamed = 3
	var chosen value
	var names []string
	count := 0
	for v, err := range all {
		if count++; err != nil {
			return err
		}
		name := cmp.Or(textOf(v.Get("id")), string(v.Get("id")), strconv.Itoa(count))
		if count <= maxNamed {
			names = append(names, fmt.Sprintf("%.80q", name))
		}
		switch {
		case !v.IsArray() && v.Get("messages") == "":
			return v.errorf(`this is not a conversation, as the first is: it has no "messages"`)
		case name == wanted && chosen.JSON != "":
			return v.errorf("the conversation at %s has the id %q too", chosen.place, wanted)
		case name == wanted, wanted == "":
			chosen = v
		}
	}
	switch examples := strings.Join(names, ", "); {
	case wanted == "" && count > 1:
		return fmt.Errorf("the file holds %d conversations, and a session takes one: pick it with --conversation (?conversation= over HTTP). The first are %s", count, examples)
	case chosen.JSON == "":
		return fmt.Errorf("none of the file's %d conversation(s) has the id %q. The first are %s", count, wanted, examples)
	case chosen.IsArray():
		return f.readMessages("", chosen.elements(""))
	}
	return f.readMessages(chosen.Get("system"), chosen.elements("messages"))
}

// readMessages reads a list, which may have Anthropic's system prompt beside it. A
// message's id is a hash of it and of those before it. System messages are no part of
// that chain, since many hold the date.
func (f *File) readMessages(system engine.JSON, all values) error {
	var lastMessage, lastItem string
	setAside := func(m engine.JSON) {
		lastItem = "s" + events.HashStrings(lastItem, string(m))
		f.Items = append(f.Items, turn.Item{ID: lastItem, Aside: engine.ObjectOf("type", `"message"`, "message", m)})
	}
	if f.Format = OpenAI; system != "" && system != "null" {
		f.Format = anthropic
		setAside(engine.ObjectOf("role", `"system"`, "content", system))
	}
	for v, err := range all {
		switch {
		case err != nil:
			return err
		case len(f.Items) >= maxEntries:
			return v.wrap(errTooMany)
		case chat.IsSystem(v.JSON):
			setAside(v.JSON)
			continue
		}
		messages, err := f.parseListed(v.JSON)
		if err != nil && lastMessage == "" {
			err = perhapsOtherKind(err)
		}
		if err != nil {
			return v.wrap(err)
		}
		for _, m := range messages {
			lastMessage = "m" + events.HashStrings(lastMessage, turn.Digest([]engine.Message{m}))
			f.Items, lastItem = append(f.Items, turn.Item{ID: lastMessage, Message: m}), lastMessage
		}
	}
	return nil
}

// chatFields are those that a provider takes in a message.
var chatFields = []string{
	"role", "content", "name", "tool_calls", "tool_call_id", "refusal", "reasoning", "reasoning_content", "reasoning_details", "extra_content",
}

// chatParts are those that a provider takes beside text and images.
var chatParts = map[engine.Role][]string{engine.RoleUser: {"input_audio", "file"}, engine.RoleAssistant: {"refusal"}}

// parseListed keeps the fields that a tool has added to a message where no model is sent them.
func (f *File) parseListed(j engine.JSON) (messages []engine.Message, err error) {
	role := textOf(j.Get("role"))
	if role == string(engine.RoleToolResult) {
		m, err := parseOwn(j)
		return []engine.Message{m}, err
	}
	if !slices.Contains([]string{"user", "assistant", "tool", "function"}, role) {
		return nil, errors.New(`a message must be an object whose "role" is system, developer, user, assistant or tool`)
	}
	timestamp := listedTime(j.Get("timestamp"))
	var chat, foreign engine.Object
	for name, value := range j.Members() {
		if slices.Contains(chatFields, name) {
			chat.Add(name, value)
		} else if name != "timestamp" || timestamp == 0 {
			foreign.Add(name, value)
		}
	}
	if isAnthropic(j) {
		f.Format = anthropic
		messages, err = parseAnthropic(chat.JSON())
	} else {
		messages, err = parseOpenAI(chat.JSON())
	}
	for i := range messages {
		messages[i].Timestamp, messages[i].Extra = timestamp, messages[i].Extra.With("imported", foreign.JSON())
	}
	return messages, err
}

func parseOpenAI(j engine.JSON) ([]engine.Message, error) {
	if j.Get("content") == "null" && j.Get("role") != `"assistant"` { // as a tool that returns nothing leaves it
		j = j.With("content", `""`)
	}
	messages, err := chat.ParseEither("["+j+"]", 1)
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "messages[0]."))
	}
	m := messages[0]
	for i, b := range m.Content {
		kind, isPart := strings.CutPrefix(string(b.Type), "openai:")
		part := cmp.Or(b.Extra.Get("openai"), b.Extra)
		switch text, hasText := part.Get("text").Text(); {
		case hasText && (kind == "input_text" || kind == "output_text"): // the Responses API's names
			m.Content[i] = engine.Block{Type: engine.BlockText, Text: text, Extra: engine.ObjectOf("imported", part.Without("type", "text"))}
		case isPart && !slices.Contains(chatParts[m.Role], kind):
			m.Content[i].Extra = engine.ObjectOf("imported", part)
		}
	}
	return messages, retypeLostImages(m)
}

// parseOwn reads a message in the engine's shape, which is OpenClaw's too.
func parseOwn(j engine.JSON) (m engine.Message, err error) {
	if !j.IsObject() {
		return m, errors.New("message must be an object")
	}
	if err := m.UnmarshalJSON([]byte(toldAsUser(j))); err != nil {
		return m, err
	}
	known := m.Role == engine.RoleUser || m.Role == engine.RoleAssistant || m.Role == engine.RoleToolResult
	if content := m.Extra.Get("content"); known && content != "" && content != "null" {
		return m, errors.New("content must be a string or an array of blocks, each with a type")
	}
	return m, retypeLostImages(m)
}

// listedTime is [millis] for a list, where no format says what a number counts. One that
// would be before 1973 in milliseconds is in seconds.
func listedTime(j engine.JSON) int64 {
	if seconds, err := strconv.ParseFloat(string(j), 64); err == nil && 0 < seconds && seconds < 1e11 {
		return int64(math.Round(seconds * 1000))
	}
	return millis(j)
}

// millis returns the time that j gives in milliseconds or as ISO 8601 with a zone, or 0.
func millis(j engine.JSON) int64 {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, strings.Replace(textOf(j), " ", "T", 1)); err == nil {
			return t.UnixMilli()
		}
	}
	if ms, err := strconv.ParseFloat(string(j), 64); err == nil && math.Abs(ms) < 1<<53 {
		return int64(ms)
	}
	return 0
}
