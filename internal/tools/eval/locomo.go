package eval

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// unanswerable is LoCoMo's category of questions that the conversation does not answer.
const unanswerable = "5"

// dialogueID allows for the ways in which LoCoMo's evidence is misspelt.
var dialogueID = regexp.MustCompile(`D:?0*(\d+):0*(\d+)`)

// readLoCoMo makes the first speaker the user, and gives each message its session's time.
// Evidence that names no message is passed over.
func readLoCoMo(j engine.JSON) (Conversation, error) {
	c, places := Conversation{ID: plain(j.Get("sample_id"))}, map[string]int{}
	sessions := j.Get("conversation")
	for _, n := range sessionNumbers(sessions) {
		name := fmt.Sprint("session_", n)
		said, err := time.Parse("3:04 pm on 2 January, 2006", strings.ToLower(plain(sessions.Get(name+"_date_time"))))
		if err != nil {
			return c, fmt.Errorf(`%s_date_time must be a time such as "1:56 pm on 8 May, 2023"`, name)
		}
		for line := range sessions.Get(name).Elements() {
			role := engine.RoleAssistant
			if line.Get("speaker") == sessions.Get("speaker_a") {
				role = engine.RoleUser
			}
			m := engine.NewMessage(role, plain(line.Get("text")))
			m.Name, m.Timestamp = plain(line.Get("speaker")), said.UnixMilli()
			places[plain(line.Get("dia_id"))], c.Messages = len(c.Messages), append(c.Messages, m)
		}
	}
	for qa := range j.Get("qa").Elements() {
		q := Question{Text: plain(qa.Get("question")), Category: plain(qa.Get("category"))}
		for _, id := range dialogueID.FindAllStringSubmatch(string(qa.Get("evidence")), -1) {
			if place, known := places["D"+strings.Join(id[1:], ":")]; known {
				q.Evidence = c.withEvidence(q.Evidence, place)
			}
		}
		if q.Category != unanswerable {
			c.Questions = append(c.Questions, q)
		}
	}
	return c, nil
}

// sessionNumbers lists them in order. An excerpt of a conversation may skip some.
func sessionNumbers(sessions engine.JSON) (numbers []int) {
	for name := range sessions.Members() {
		if n, err := strconv.Atoi(strings.TrimPrefix(name, "session_")); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}
