package chaos

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
)

// nothing is what the model sees before a session's first message.
const nothing = "nothing"

// operation is what a client learned from a request. Messages are known by their
// labels, which are unique in a run.
type operation struct {
	// added is a request's message and its reply, or a host's turn.
	added []string
	// saw is the message that the model found before added. A host's turn has none.
	saw string
	// open says that the reply calls a tool, so that reads do not show the turn yet.
	open bool
	// read is what a read gave, if nothing was added.
	read transcript
}

// transcript stands for a list of messages in constant space.
type transcript struct {
	length int
	last   string
	digest uint64
}

func (t transcript) with(labels ...string) transcript {
	for _, label := range labels {
		hash := fnv.New64a()
		fmt.Fprint(hash, t.digest, " ", label)
		t = transcript{t.length + 1, label, hash.Sum64()}
	}
	return t
}

func transcriptOf(labels ...string) transcript { return transcript{last: nothing}.with(labels...) }

// conversation is the state of a correct session: what a read shows, and that with
// the open turn.
type conversation struct{ committed, all transcript }

var specification = porcupine.Model{
	Init: func() any { return conversation{transcriptOf(), transcriptOf()} },
	Step: func(state, input, _ any) (bool, any) {
		c, op := state.(conversation), input.(operation)
		if op.added == nil {
			return op.read == c.committed, c
		}
		inPlace := op.saw == "" || op.saw == c.all.last
		if c.all = c.all.with(op.added...); !op.open {
			c.committed = c.all
		}
		return inPlace, c
	},
}

func (op operation) String() string {
	if op.added == nil {
		return fmt.Sprintf("read %d messages, the last %s", op.read.length, op.read.last)
	}
	return fmt.Sprintf("added %v, saw %q", op.added, op.saw)
}

// check returns an error unless some order of one session's operations, each between
// its first attempt and its acknowledgement, explains them all.
func check(history []porcupine.Operation) error {
	result, info := porcupine.CheckOperationsVerbose(specification, history, time.Minute)
	if result == porcupine.Ok {
		return nil
	}
	var longest []int
	for _, partition := range info.PartialLinearizations() {
		for _, order := range partition {
			if len(order) > len(longest) {
				longest = order
			}
		}
	}
	const shown = 5
	var lines []string
	describe := func(verdict string, i int) {
		op := history[i]
		lines = append(lines, fmt.Sprintf("%s: %v to %v, client %d %v", verdict, time.Duration(op.Call), time.Duration(op.Return), op.ClientId, op.Input))
	}
	for _, i := range longest[max(0, len(longest)-shown):] {
		describe("placed", i)
	}
	for i := 0; i < len(history) && len(lines) < 2*shown; i++ {
		if !slices.Contains(longest, i) {
			describe("not placed", i)
		}
	}
	return fmt.Errorf("%s: an order explains only %d of %d operations\n%s", result, len(longest), len(history), strings.Join(lines, "\n"))
}

func TestTheCheckerTellsGoodHistoriesFromBad(t *testing.T) {
	t.Parallel()
	type history = []porcupine.Operation
	at := func(call, ret int64, op operation) porcupine.Operation {
		return porcupine.Operation{Call: call, Return: ret, Input: op}
	}
	chat := func(added, saw string) operation { return operation{added: strings.Fields(added), saw: saw} }
	commit := func(added string) operation { return chat(added, "") }
	read := func(labels string) operation { return operation{read: transcriptOf(strings.Fields(labels)...)} }
	first := at(0, 1, chat("a A", nothing))
	toolCall := at(2, 3, operation{added: []string{"b", "B"}, saw: "A", open: true})

	for name, h := range map[string]history{
		"turns in order":           {first, at(2, 3, commit("b B")), at(4, 5, chat("c C", "B")), at(6, 7, read("a A b B c C"))},
		"overlapping turns swap":   {first, at(2, 5, chat("b B", "C")), at(3, 6, chat("c C", "A")), at(7, 8, read("a A c C b B"))},
		"reads during a turn":      {first, at(2, 9, chat("b B", "A")), at(3, 4, read("a A")), at(5, 6, read("a A b B"))},
		"a tool loop shows at end": {first, toolCall, at(4, 5, read("a A")), at(6, 7, chat("c C", "B")), at(8, 9, read("a A b B c C"))},
	} {
		assert.NoError(t, check(h), name)
	}
	for name, h := range map[string]history{
		"lost from the transcript":    {first, at(2, 3, chat("b B", "A")), at(4, 5, read("b B"))},
		"lost from a prompt":          {first, at(2, 3, commit("b B")), at(4, 5, chat("c C", "A"))},
		"doubled":                     {first, at(2, 3, commit("b B")), at(4, 5, read("a A b B b B"))},
		"run twice":                   {first, at(2, 3, chat("b B2", "B1"))},
		"stored with another reply":   {first, at(2, 3, chat("b B2", "A")), at(4, 5, read("a A b B1"))},
		"reordered in the transcript": {first, at(2, 3, commit("b B")), at(4, 5, commit("c C")), at(6, 7, read("a A c C b B"))},
		"reordered against replies":   {first, at(2, 5, chat("b B", "A")), at(2, 5, chat("c C", "B")), at(6, 7, read("a A c C b B"))},
		"two turns in one place":      {first, at(2, 5, chat("b B", "A")), at(2, 5, chat("c C", "A"))},
		"a stale read":                {first, at(2, 3, chat("b B", "A")), at(4, 5, read("a A"))},
		"a read that goes back":       {first, at(2, 9, chat("b B", "A")), at(3, 4, read("a A b B")), at(5, 6, read("a A"))},
		"an open turn is read":        {first, toolCall, at(4, 5, read("a A b B"))},
	} {
		assert.ErrorContains(t, check(h), string(porcupine.Illegal), name)
	}
}
