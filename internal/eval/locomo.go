package eval

import (
	"fmt"
	"regexp"
	"slices"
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
	for n := 1; sessions.Get(fmt.Sprint("session_", n)) != ""; n++ {
		name := fmt.Sprint("session_", n)
		said, err := time.Parse("3:04 pm on 2 January, 2006", plain(sessions.Get(name+"_date_time")))
		if err != nil {
			return c, fmt.Errorf("the date of %s: %w", name, err)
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
			if place, known := places["D"+strings.Join(id[1:], ":")]; known && !slices.Contains(q.Evidence, place) {
				q.Evidence = append(q.Evidence, place)
			}
		}
		if q.Category != unanswerable {
			c.Questions = append(c.Questions, q)
		}
	}
	return c, nil
}
