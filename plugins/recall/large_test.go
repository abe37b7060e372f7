package recall

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

// distinctIDs returns about size bytes of them.
func distinctIDs(size int) string {
	var text strings.Builder
	for random := rand.New(rand.NewPCG(1, 2)); text.Len() < size; {
		fmt.Fprintf(&text, "%016x-%08x ", random.Uint64(), random.Uint32())
	}
	return text.String()
}

// addLarge guesses the host's count, which would be most of a test's time.
func (c *talk) addLarge(m engine.Message) {
	c.made++
	c.entries = append(c.entries, engine.Entry{ID: fmt.Sprint("e", c.made), Message: m, Tokens: m.Size() / 3})
}

func (c *talk) maintain(ctx context.Context, e engine.Engine) error {
	_, err := e.(engine.Maintainer).Maintain(ctx, engine.MaintainParams{Call: engine.Call{SessionID: c.id, Runtime: c}})
	return err
}

func allocatedBy(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// The tests that measure memory are not parallel, since the figures are the whole process's.

func TestA32MBMessageOfIDsTakesAFewTimesItsSizeAndAllOfItIsFound(t *testing.T) {
	if testing.Short() {
		t.Skip("it indexes 32 MB")
	}
	ids := distinctIDs(32_000_000)
	c, e := &talk{}, New(Config{})
	c.say("I keep bees.", "Noted.")
	c.addLarge(engine.NewMessage(engine.RoleUser, ids))
	c.chatter(10)
	assert.Less(t, allocatedBy(func() { require.NoError(t, c.maintain(t.Context(), e)) }), 16*len(ids))
	for _, at := range []int{len(ids) / 100 * 60, len(ids) - 100} {
		id := strings.Fields(ids[at : at+100])[1]
		assert.Contains(t, textOf(c.ask(t, e, "Where is "+id+"?", 4000)), id)
	}
	assert.Contains(t, textOf(c.ask(t, e, "bees", 4000)), "I keep bees.")
}

func TestLargeInputOfAnyShapeIsIndexedInProportionAndAssembledInLittle(t *testing.T) {
	const size, many = 1 << 20, 20_000
	ids := distinctIDs(size)
	call := func(id string, arguments engine.JSON) engine.Block {
		return engine.Block{Type: engine.BlockToolCall, ID: id, Name: "run", Arguments: arguments}
	}
	reply := func(blocks ...engine.Block) engine.Message {
		return engine.Message{Role: engine.RoleAssistant, Content: blocks}
	}
	result := func(id, text string) engine.Message {
		return engine.Message{Role: engine.RoleToolResult, ToolCallID: id, Content: []engine.Block{engine.Text(text)}}
	}
	var calls []engine.Block
	var results []engine.Message
	for i := range many {
		calls, results = append(calls, call(fmt.Sprint("call", i), "{}")), append(results, result(fmt.Sprint("call", many-1-i), "ok"))
	}
	for name, messages := range map[string][]engine.Message{
		"one endless word":    {reply(engine.Text(strings.Repeat("a1-", size/3)))},
		"a tool result":       {reply(call("c", "{}")), result("c", `"`+ids)},
		"an argument":         {reply(call("c", engine.JSON("").With("ids", engine.JSONString(ids))))},
		"a call's id":         {reply(call(ids, "{}")), result(ids, "ok")},
		"a speaker's name":    {{Role: engine.RoleUser, Name: ids, Content: []engine.Block{engine.Text("Hello")}}},
		"tiny messages":       slices.Repeat([]engine.Message{engine.NewMessage(engine.RoleUser, "x")}, 99_999),
		"unanswered calls":    {reply(calls...)},
		"results in reverse":  slices.Concat([]engine.Message{reply(calls...)}, results),
		"results of no calls": results,
	} {
		c, e, bytes := &talk{}, New(Config{}), 0
		c.say("I keep bees.", "Noted.")
		c.say("Go on.", "I will.")
		for _, m := range messages {
			c.addLarge(m)
			bytes += m.Size()
		}
		assert.Less(t, allocatedBy(func() { require.NoError(t, c.maintain(t.Context(), e)) }), 24*bytes, name)
		for _, prompt := range []string{"bees", "bees " + ids, strings.Repeat("the ", size/4) + "bees"} {
			var shown []engine.Entry
			assert.Less(t, allocatedBy(func() { shown = c.ask(t, e, prompt, 4000) }), 16*bytes, name)
			assert.Contains(t, textOf(shown), "I keep bees.", name)
		}
		if messages[0].Role == engine.RoleUser {
			continue // there is nothing to fold
		}
		for _, c.inTurn = range []int{0, len(messages)} {
			var shown []engine.Entry
			assert.Less(t, allocatedBy(func() { shown = c.step(t, e, 8000, 8000) }), 24*bytes, name)
			assert.Contains(t, textOf(shown), "I keep bees.", name)
		}
	}
}

// endsAfter is a context that ends once it has been looked at so often.
type endsAfter struct {
	context.Context
	end   context.CancelFunc
	looks int
}

func (c *endsAfter) look() {
	c.looks--
	if c.looks < 0 {
		c.end()
	}
}

func (c *endsAfter) Err() error            { c.look(); return c.Context.Err() }
func (c *endsAfter) Done() <-chan struct{} { c.look(); return c.Context.Done() }

func TestIndexingOneMessageStopsWithItsContextAndGoesOnLater(t *testing.T) {
	t.Parallel()
	soon := func() context.Context {
		ctx, cancel := context.WithCancel(t.Context())
		return &endsAfter{ctx, cancel, 4}
	}
	c, e := &talk{}, New(Config{})
	c.addLarge(engine.NewMessage(engine.RoleUser, strings.Repeat("Nothing here. ", 150_000)+"I keep bees."))
	c.chatter(10)
	_, err := Find(soon(), c.entries, "bees", 1)
	require.ErrorIs(t, err, context.Canceled)

	require.ErrorIs(t, c.maintain(soon(), e), context.Canceled)
	a := &e.(*recall).sessions.open(c.id).archive
	assert.Positive(t, a.words.Len())
	assert.Less(t, a.words.Len(), len(a.passages)/2)

	require.NoError(t, c.maintain(t.Context(), e))
	assert.Contains(t, textOf(c.ask(t, e, "bees", 2000)), "I keep bees.")
}

// stalled is a runtime whose reads never end by themselves.
type stalled struct{ *talk }

func (stalled) ReadTranscript(ctx context.Context, _ engine.ReadRequest) (engine.Page, error) {
	<-ctx.Done()
	return engine.Page{}, ctx.Err()
}

func TestATurnKeepsItsDeadlineWhileAReadIsSlowAndSaysSo(t *testing.T) {
	t.Parallel()
	for _, behindMaintenance := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var logged strings.Builder
			c, e := &talk{}, New(Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
			c.chatter(50)
			call := engine.Call{Runtime: stalled{c}}
			if behindMaintenance {
				go func() { _, _ = e.(engine.Maintainer).Maintain(t.Context(), engine.MaintainParams{Call: call}) }()
				synctest.Wait()
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			result, err := e.Assemble(ctx, engine.AssembleParams{Call: call, Messages: slices.Clone(c.entries), Prompt: "w1", TokenBudget: 1000})
			require.NoError(t, err)
			require.NoError(t, ctx.Err())
			assert.Equal(t, c.entries[len(c.entries)-1], result.Messages[len(result.Messages)-2])
			assert.Contains(t, result.Messages[len(result.Messages)-1].Text(), "still being indexed")
			assert.Contains(t, logged.String(), "index is not ready")
		})
	}
}

func TestABacklogWaitsForItsTurnAndAnOrdinarySessionDoesNot(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		large, small, e := &talk{id: "large"}, &talk{id: "small"}, New(Config{})
		cache, taken := e.(*recall).sessions, int64(0)
		for cache.backlogs.TryAcquire(1) {
			taken++
		}
		large.addLarge(engine.NewMessage(engine.RoleUser, strings.Repeat("Nothing here. ", 150_000)))
		indexed := make(chan error, 1)
		go func() { indexed <- large.maintain(t.Context(), e) }()
		synctest.Wait()
		require.Empty(t, indexed)

		small.say("I keep bees.", "Noted.")
		small.chatter(50)
		assert.Contains(t, textOf(small.ask(t, e, "bees", 600)), "I keep bees.")
		cache.backlogs.Release(taken)
		assert.NoError(t, <-indexed)
	})
}
