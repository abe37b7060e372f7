package recall

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

// use calls a tool, whose result must be within the budget.
func (c *talk) use(t *testing.T, e engine.Engine, name string, arguments engine.JSON, budget int) engine.Message {
	t.Helper()
	result, err := e.(engine.ToolCaller).CallTool(t.Context(), engine.CallToolParams{
		Call: engine.Call{Runtime: c}, Name: name, Arguments: arguments, Messages: c.context(), OpenTurnMessageCount: c.inTurn, TokenBudget: budget,
	})
	require.NoError(t, err)
	m := engine.Message{Role: engine.RoleToolResult, Content: result.Content, IsError: result.IsError}
	require.LessOrEqual(t, tokens.Text(m.Text()), budget)
	return m
}

func TestThePagesOfAReadGiveEachMessageWhole(t *testing.T) {
	t.Parallel()
	c, e := &talk{}, New(Config{})
	c.request("Read it.")
	c.work(300)
	c.add(engine.NewMessage(engine.RoleAssistant, strings.Repeat("团团🙂", 700)))
	c.request("Again.")
	c.work(100)
	c.summarised, c.inTurn = 4, 3
	part, more := regexp.MustCompile(`(?s)\[m(\d)\] \w+:\n(?:~~~\n(.*?)\n~~~|([^\n]*))`), regexp.MustCompile(`with (\{.*\})\.\]$`)
	for _, budget := range []int{256, 2000, 100_000} {
		read := make([]string, len(c.entries))
		for arguments := []string{"", `{"handle":"[m1]","through":99}`}; arguments != nil; {
			page := c.use(t, e, readTool, engine.JSON(arguments[1]), budget).Text()
			for _, m := range part.FindAllStringSubmatch(page, -1) {
				read[m[1][0]-'1'] += m[2] + m[3]
			}
			arguments = more.FindStringSubmatch(page)
		}
		for i, e := range c.entries {
			assert.Equal(t, spoken(e.Message), read[i])
		}
	}
}

func TestAReadGivesImagesAndNothingThatIsKeptFromTheModel(t *testing.T) {
	t.Parallel()
	c, e := &talk{}, New(Config{})
	image := engine.Block{Type: engine.BlockImage, MIMEType: "image/gif", Data: "R0lGODlhAQABAAAAACw="}
	c.add(engine.Message{Role: engine.RoleUser, Content: []engine.Block{engine.Text("Private."), image}, Extra: `{"excludeFromContext":true}`})
	c.add(engine.Message{Role: engine.RoleUser, Content: []engine.Block{engine.Text("See."), image}})
	assert.Equal(t, []engine.Block{engine.Text("[m1] not for the model:\n(no text)")}, c.use(t, e, readTool, `{"handle":1}`, 500).Content)
	assert.Equal(t, []engine.Block{engine.Text("[m2] user:\nSee."), image}, c.use(t, e, readTool, `{"handle":"m2","through":null}`, 500).Content)
}

func TestABadCallIsToldWhatIsWrong(t *testing.T) {
	t.Parallel()
	c, e := &talk{}, New(Config{})
	c.say("Hello.", "Hello.")
	for _, test := range [][3]string{
		{readTool, `{}`, "must be one of m1 to m2"},
		{readTool, `{"handle":"m3"}`, "must be one of m1 to m2"},
		{readTool, `{"handle":["m1","m2"]}`, "must be one of m1 to m2"},
		{readTool, `{"handle":"m2","through":"m1"}`, `"through" is "m1"`},
		{readTool, `{"handle":"m1","offset":-1}`, `"offset" is "-1"`},
		{readTool, `{"handle":"m1","offset":7}`, "[m1] ends at 6"},
		{searchTool, `{"query":7}`, `"query" must be a string`},
		{"other", `{}`, `no tool "other"`},
	} {
		result := c.use(t, e, test[0], engine.JSON(test[1]), 500)
		assert.True(t, result.IsError, test)
		assert.Contains(t, result.Text(), test[2])
	}
}

func TestASearchCoversTheTranscriptAndTheOpenTurnAsTheyAreNow(t *testing.T) {
	t.Parallel()
	c, e := &talk{}, New(Config{})
	search := func(query string) string {
		return c.use(t, e, searchTool, engine.ObjectOf("query", engine.JSONString(query)), 600).Text()
	}
	c.say("The heron is in Leeds.", "Noted.")
	c.chatter(20)
	c.request("Look.")
	c.call("a", "{}")
	c.result("a", "The heron has left.")
	c.summarised, c.inTurn = 10, 3
	assert.Regexp(t, `(?s)\[m1\] user: The heron is in Leeds\..*\[m45\] tool: The heron has left\.`, search("heron"))
	assert.NotContains(t, search("heron"), "Noted.")
	assert.Equal(t, "Nothing in this conversation has those words.", search("egret"))

	c.entries = c.entries[:44]
	c.result("a", "The egret has come.")
	assert.NotContains(t, search("heron"), "has left")
	assert.Contains(t, search("egret"), "[m45] tool: The egret")
	c.inTurn = 0
	assert.Equal(t, 1, strings.Count(search("egret"), "[m45] tool: The egret"))
}

func TestARelativeDateCountsFromNowOrElseFromTheLatestMessage(t *testing.T) {
	t.Parallel()
	for _, today := range []time.Time{time.Now(), time.Date(2023, 5, 8, 12, 0, 0, 0, time.UTC)} {
		c, e := &talk{}, New(Config{})
		for ago := 40; ago >= 0; ago-- {
			c.say("The hike was trail"+strings.Repeat("x", ago)+".", "Noted.")
			for i := range 2 {
				c.entries[len(c.entries)-1-i].Timestamp = today.AddDate(0, 0, -ago).UnixMilli()
			}
		}
		assert.Contains(t, textOf(c.ask(t, e, "Which hike was it twelve days ago?", 130)), "trail"+strings.Repeat("x", 12)+".")
		assert.Contains(t, c.use(t, e, searchTool, `{"query":"3 days ago"}`, 80).Text(), "trailxxx.")
	}
}
