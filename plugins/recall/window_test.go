package recall

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

func TestPinsComeOutOfTheWindowsShare(t *testing.T) {
	t.Parallel()
	c := &talk{}
	c.say("Rules: "+strings.Repeat("be kind ", 2500), "Noted.")
	c.entries[0].Pinned = true
	c.say("I keep bees.", "Noted.")
	c.chatter(200)
	for e := New(Config{}); len(c.entries) < 480; c.chatter(4) { // a whole step of the window
		messages := c.ask(t, e, "bees", 20_000)
		assert.True(t, messages[0].Pinned, "the pin is missing")
		assert.True(t, strings.Contains(textOf(messages), "I keep bees."), "the passages had no room")
	}
}

func TestABudgetTooSmallToFoldInKeepsTheRoundsThatFit(t *testing.T) {
	t.Parallel()
	c, e := &talk{}, New(Config{})
	c.add(engine.NewMessage(engine.RoleUser, "Mend the build."))
	for i := range 100 {
		c.call(fmt.Sprint(i), "{}")
		c.result(fmt.Sprint(i), fmt.Sprintf("Step %d. %s", i, strings.Repeat("line ", 200)))
	}
	c.add(engine.NewMessage(engine.RoleAssistant, "Done."))
	messages := c.ask(t, e, "Thanks", 4000)
	assert.Equal(t, "Mend the build.", messages[0].Text())
	assert.Equal(t, roundsLeftOut, messages[1].Text())
	assert.Equal(t, c.entries[len(c.entries)-15:], messages[max(0, len(messages)-15):])
	for budget := 0; budget < 30_000; budget = budget*3/2 + 7 {
		c.ask(t, e, "line", budget)
	}
}

func TestAWindowGivesWayToALongToolLoopInSteps(t *testing.T) {
	t.Parallel()
	c, e := &talk{}, New(Config{})
	c.chatter(400)
	previous, moves := c.ask(t, e, "w9 w1b w2c", 32_000, "read"), 0
	for budget := 31_800; budget > 12_000; budget -= 200 {
		messages := c.ask(t, e, "w9 w1b w2c", budget, "read")
		require.Equal(t, previous[len(previous)-1], messages[len(messages)-1])
		if messages[0].ID != previous[0].ID {
			moves++
		}
		previous = messages
	}
	assert.LessOrEqual(t, moves, 5)
}

func TestWhatASummaryTakesDuringAToolLoopIsRecalled(t *testing.T) {
	t.Parallel()
	for _, earlier := range []int{0, 200} {
		c, e := &talk{}, New(Config{})
		if earlier > 0 {
			c.say("The vault is in Leeds.", "Noted.")
			c.chatter(earlier)
		}
		c.say("The vault code is 4711.", "Noted.")
		c.chatter(10)
		c.ask(t, e, "vault", 16_000, "read")
		c.summarised = len(c.entries) - 4
		second := c.ask(t, e, "vault", 15_800, "read")
		assert.Equal(t, 1, strings.Count(textOf(second), "4711"))
		if earlier > 0 {
			assert.Equal(t, 1, strings.Count(textOf(second), "Leeds"))
		}
		assert.Equal(t, second, c.ask(t, e, "vault", 15_600, "read"))
	}
}

func TestAHistoryThatStopsFittingIsRecalledFromBesideNotes(t *testing.T) {
	t.Parallel()
	c, e := &talk{notes: "A note."}, New(Config{})
	c.say("I keep bees.", "Noted.")
	c.chatter(20)
	c.ask(t, e, "bees", 8000, "read")
	assert.Contains(t, textOf(c.ask(t, e, "bees", 1500, "read")), "I keep bees.")
}

func TestAskingAgainSeesEditedNotes(t *testing.T) {
	t.Parallel()
	c, e := &talk{}, New(Config{})
	c.chatter(2)
	for _, c.notes = range []string{"It is heron-7.", "It is egret-9."} {
		assert.Contains(t, textOf(c.ask(t, e, "staging", 2000)), c.notes)
	}
}

// The host joins a turn of late results to the history's last round, if that is still open.
func TestLateResultsFindTheirCallsLast(t *testing.T) {
	t.Parallel()
	c := &talk{}
	c.say("I keep bees.", "Noted.")
	c.chatter(50)
	c.add(engine.NewMessage(engine.RoleUser, "Count the bees."))
	c.add(engine.Message{Role: engine.RoleAssistant, Content: []engine.Block{
		{Type: engine.BlockToolCall, ID: "a", Name: "count", Arguments: "{}"}, {Type: engine.BlockToolCall, ID: "b", Name: "count", Arguments: "{}"},
	}})
	c.result("a", "12")
	result, err := New(Config{}).Assemble(t.Context(), engine.AssembleParams{Call: engine.Call{Runtime: c}, Messages: slices.Clone(c.entries), TokenBudget: 1000})
	require.NoError(t, err)
	assert.Equal(t, c.entries[len(c.entries)-2:], result.Messages[len(result.Messages)-2:])
	assert.Contains(t, textOf(result.Messages), "I keep bees.")
}

func TestAnotherWorkerRecallsTheSameInAToolLoop(t *testing.T) {
	t.Parallel()
	c := &talk{}
	c.chatter(300)
	c.summarised = 500
	assert.Equal(t, textOf(c.ask(t, New(Config{}), "w9 w1b w2c", 108_000, "read")), textOf(c.ask(t, New(Config{}), "w9 w1b w2c", 104_000, "read")))
}
