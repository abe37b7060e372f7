package recall

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
)

func TestASpeakerIsNamedOnlyByTheirName(t *testing.T) {
	t.Parallel()
	c := &talk{}
	for _, name := range []string{"The Doctor", "小明", "Ada Lovelace", "Will", "Speaker 1", "Speaker 2"} {
		m := engine.NewMessage(engine.RoleUser, "Hello.")
		m.Name = name
		c.add(m)
	}
	var a archive
	for _, e := range c.entries {
		a.add(e)
	}
	named := func(prompt string) (labels []string) {
		for i, named := range a.read(prompt, time.Now()).named {
			if named {
				labels = append(labels, a.speakers[i].label)
			}
		}
		return labels
	}
	for prompt, want := range map[string][]string{
		"Where will the 2 bees go?": nil,
		"明天看小说吗":                    nil,
		"小明说了什么":                    {"小明"},
		"What did the doctor say?":  {"The Doctor"},
		"Is ada's boat Will's?":     {"Ada Lovelace", "Will"},
		"Will it rain on Lovelace?": {"Ada Lovelace"},
		"What did Speaker 2 buy?":   {"Speaker 2"},
	} {
		assert.Equal(t, want, named(prompt), prompt)
	}
	a.truncate(2)
	assert.Empty(t, named("Ada"), "she spoke only on a branch that was left")
}

func TestMayIsAMonthOnlyWhereItIsNoVerb(t *testing.T) {
	t.Parallel()
	assert.Empty(t, periodsIn("May I see it? It may rain."))
	assert.Equal(t, []period{date{month: 5}}, periodsIn("In May I saw it."))
	assert.Equal(t, []period{date{2023, 5, 8}}, periodsIn("May 8, 2023"))
}

func TestWordsBehindJSONEscapesAreFound(t *testing.T) {
	t.Parallel()
	c := &talk{}
	c.call("a", `{"content":"first\nheron\tegret"}`)
	c.result("a", `{"city": "\u5317\u4eac", "note": "Caf\u00e9"}`)
	c.say(`It is in C:\temp\notes.`, "Noted.")
	for query, position := range map[string]int{"heron": 0, "egret": 0, "北京": 1, "café": 1, "temp": 2} {
		if found, err := Find(t.Context(), c.entries, query, 1); assert.NoError(t, err) && assert.Len(t, found, 1, query) {
			assert.Equal(t, position, found[0].Position, query)
		}
	}
}

func TestAQuestionAboutAnEarlierAnswerGetsAllOfIt(t *testing.T) {
	t.Parallel()
	c, e := &talk{}, New(Config{})
	list := func(topic string) string {
		var text strings.Builder
		for i := range 20 {
			fmt.Fprintf(&text, "%d. %s%d: It pays fairly, needs little training, and can be done at any hour of the day or night.\n", i+1, topic, i)
		}
		return text.String()
	}
	c.say("Brainstorm jobs that seniors can do from home. 给我推荐几个退休以后的工作", list("trade"))
	for i := range 80 {
		c.say(fmt.Sprintf("Last week I left my job%d at home, and today my list of jobs%d has grown. 我的工作很多", i, i), list(fmt.Sprint("other", i)))
	}
	for _, prompt := range []string{"What was the 7th of the home jobs for seniors that you suggested?", "你之前推荐的退休工作，第七个是什么？"} {
		assert.True(t, strings.Contains(textOf(c.ask(t, e, prompt, 2000)), list("trade")), prompt)
	}
	assert.True(t, strings.Contains(textOf(c.ask(t, e, "Which was the 7th of the home jobs for seniors?", 4000)), list("trade")))
}

func TestRelativeDatesAreRead(t *testing.T) {
	t.Parallel()
	wednesday := time.Date(2024, 3, 13, 1, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"What broke yesterday?":    "Mar 12 to Mar 12",
		"the day before yesterday": "Mar 11 to Mar 11",
		"This morning":             "Mar 13 to Mar 13",
		"two hours ago":            "Mar 12 to Mar 12",
		"three days ago":           "Mar 10 to Mar 10",
		"a few days back":          "Mar 7 to Mar 11",
		"2 weeks ago":              "Feb 25 to Mar 2",
		"last week":                "Mar 4 to Mar 10",
		"last weekend":             "Mar 9 to Mar 10",
		"in the past 3 days":       "Mar 10 to Mar 13",
		"last month":               "Feb 1 to Feb 29",
		"on Monday":                "Mar 11 to Mar 11",
		"last Wednesday":           "Mar 6 to Mar 6",
		"我们昨天说了什么":                 "Mar 12 to Mar 12",
		"三天前":                      "Mar 10 to Mar 10",
		"先週の話":                     "Mar 4 to Mar 10",
		"the last one, on day two": "",
	} {
		var got strings.Builder
		for _, p := range relativePeriods(text, wednesday) {
			got.WriteString(p.(days).first.Format("Jan 2 to ") + p.(days).last.Format("Jan 2"))
		}
		assert.Equal(t, want, got.String(), text)
	}
}
