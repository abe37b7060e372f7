// Package eval scores a context engine's retrieval: how much of the evidence for a
// question is in the context that it assembles. It calls no model and judges no answer.
package eval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

const (
	maxFileBytes = 1 << 30
	maxMessages  = 1_000_000
)

// Conversation is a transcript, and the questions that are asked at its end.
type Conversation struct {
	ID        string
	Messages  []engine.Message
	Questions []Question
}

// Question lists its evidence as indexes of its conversation's messages. One with none is not scored.
type Question struct {
	Text, Category string
	Evidence       []int
}

// Read reads conversations in our form or LoCoMo's, as a JSON array or as one after another.
func Read(file io.Reader) (all []Conversation, err error) {
	text, err := textfile.Open(file, maxFileBytes)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	for decoder := json.NewDecoder(text); ; {
		var value engine.JSON
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF) && len(all) == 0:
			return nil, errors.New("the file holds no conversation")
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, fmt.Errorf("conversation %d cannot be read as JSON: %w", len(all)+1, err)
		case !value.IsArray():
			value = "[" + value + "]"
		}
		for element := range value.Elements() {
			c, err := readConversation(element)
			if err != nil {
				return nil, fmt.Errorf("conversation %d: %w", len(all)+1, err)
			}
			c.ID = cmp.Or(c.ID, strconv.Itoa(len(all)+1))
			all = append(all, c)
		}
	}
}

func readConversation(j engine.JSON) (Conversation, error) {
	switch {
	case j.Get("qa").IsArray() && j.Get("conversation").IsObject():
		return readLoCoMo(j)
	case !j.Get("messages").IsArray() || !j.Get("questions").IsArray():
		return Conversation{}, errors.New(`it must be an object with "messages" and "questions", or one of LoCoMo's`)
	}
	c, places := Conversation{ID: plain(j.Get("id"))}, map[string]int{}
	position := 0
	for element := range j.Get("messages").Elements() {
		if !chat.IsSystem(element) {
			parsed, err := chat.ParseEither("["+cmp.Or(withMillis(element).With("id", ""), "{}")+"]", 1)
			if err != nil || position >= maxMessages {
				return c, fmt.Errorf("message %d: %s", position, strings.TrimLeft(strings.TrimPrefix(problemOf(err), "messages[0]"), ". "))
			}
			name := cmp.Or(plain(element.Get("id")), strconv.Itoa(position))
			if _, taken := places[name]; taken {
				return c, fmt.Errorf("message %d: the id %q is taken", position, name)
			}
			places[name], c.Messages = len(c.Messages), append(c.Messages, parsed...)
		}
		position++
	}
	for element := range j.Get("questions").Elements() {
		q, err := c.readQuestion(element, places)
		if err != nil {
			return c, fmt.Errorf("question %d: %w", len(c.Questions)+1, err)
		}
		c.Questions = append(c.Questions, q)
	}
	return c, nil
}

func problemOf(err *wire.FieldError) string {
	if err == nil {
		return fmt.Sprintf("a conversation may have at most %d messages", maxMessages)
	}
	return err.Error()
}

func (c Conversation) readQuestion(j engine.JSON, places map[string]int) (q Question, _ error) {
	q.Text, _ = j.Get("question").Text()
	if q.Category = plain(j.Get("category")); q.Text == "" || !j.Get("evidence").IsArray() {
		return q, errors.New(`it needs a "question" string and an "evidence" array`)
	}
	for name := range j.Get("evidence").Elements() {
		place, known := places[plain(name)]
		if !known {
			return q, fmt.Errorf("its evidence %s is no message's id, nor the index of one that has none", name)
		}
		if m := c.Messages[place]; len(wording(m)) > 0 && !transcript.Sendable(m) {
			return q, fmt.Errorf("its evidence %s, of the role %q, is a message that no model is sent", name, m.Role)
		}
		q.Evidence = c.withEvidence(q.Evidence, place)
	}
	return q, nil
}

// withEvidence passes over a message that is listed already, or has no words to look for.
func (c Conversation) withEvidence(evidence []int, place int) []int {
	if slices.Contains(evidence, place) || len(wording(c.Messages[place])) == 0 {
		return evidence
	}
	return append(evidence, place)
}

// withMillis converts a timestamp that is written as a date. One with no zone is in UTC.
func withMillis(message engine.JSON) engine.JSON {
	text, _ := message.Get("timestamp").Text()
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if said, err := time.Parse(layout, text); err == nil {
			return message.With("timestamp", engine.JSON(strconv.FormatInt(said.UnixMilli(), 10)))
		}
	}
	return message
}

// plain gives a string's text, nothing for null, and any other value as it is written.
func plain(j engine.JSON) string {
	if text, isText := j.Text(); isText || j == "null" {
		return text
	}
	return string(j)
}
