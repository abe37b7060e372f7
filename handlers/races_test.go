package handlers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

func TestAStepThatLosesItsFirstWriteIsPlannedAgain(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, b := c.start(), c.start()
		a.once(beforeAppend, func() error {
			b.say(t, "s", "second")
			return nil
		})
		a.say(t, "s", "first")
		assert.Equal(t, []string{"second", "re second, of 1, #1", "first", "re first, of 3, #2"}, b.transcript(t, "s"))
	})
}

func TestARetryElsewhereWaitsForTheStepAndGetsItsReply(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, b := c.start(), c.start()
		retried, waiting := make(chan *handlers.Answer, 1), make(chan struct{})
		b.once(afterAsk, func() error {
			close(waiting)
			return nil
		})
		a.once(inModel, func() error {
			go func() {
				answer, err := b.ask("s", "q")
				assert.NoError(t, err)
				retried <- answer
			}()
			<-waiting
			return nil
		})
		first, second := a.say(t, "s", "q"), <-retried
		assert.True(t, second.Replayed)
		assert.Equal(t, first.Reply.Message.Text(), second.Reply.Message.Text())
		assert.Equal(t, []string{"q", "re q, of 1, #1"}, b.transcript(t, "s"))
	})
}

func TestAReplyWhoseAcknowledgementIsLostIsStoredOnce(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a := c.start()
		a.once(inModel, func() error {
			a.once(afterAppend, func() error { return errLost })
			return nil
		})
		_, err := a.ask("s", "q")
		require.ErrorIs(t, err, sessions.ErrUnavailable)
		assert.True(t, a.say(t, "s", "q").Replayed)
		assert.Equal(t, []string{"q", "re q, of 1, #1"}, a.transcript(t, "s"))
	})
}

// A leader that has just been deposed can refuse an append that its successor stores.
func TestAFrameThatIsStoredThoughRefusedIsNotWrittenAgain(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a := c.start()
		refuseNext := func() error {
			a.once(afterAppend, func() error { return sessions.ErrConflict })
			return nil
		}
		require.NoError(t, refuseNext())
		a.once(inModel, refuseNext)
		assert.False(t, a.say(t, "s", "q").Replayed)
		assert.Equal(t, []string{"q", "re q, of 1, #1"}, a.transcript(t, "s"))

		require.NoError(t, refuseNext())
		status, err := a.commit("other", "q")
		require.NoError(t, err)
		assert.Equal(t, engine.Committed, status)
		assert.Equal(t, []string{"q", "noted"}, a.transcript(t, "other"))
	})
}

// A plan that drops messages cannot be applied twice: it names places in the prompt before.
func TestAPlanThatIsStoredThoughRefusedDamagesNoSession(t *testing.T) {
	t.Parallel()
	c := newCluster(sessions.InMemory())
	t.Cleanup(c.close)
	refusing := &refusingLog{Log: c.journal[0].Log, mention: []byte(`"from":`)}
	c.journal[0].Log = refusing
	a := c.start()
	turns := 0
	for ; refusing.refused.Load() == 0; turns++ {
		require.Less(t, turns, 100, "no plan has named a place in the prompt before")
		a.say(t, "s", fmt.Sprint(turns, strings.Repeat(" word", 1000*turns)))
	}
	assert.Len(t, a.transcript(t, "s"), 2*turns)
}

// refusingLog stores every record, and says of the first with that mention that it has lost its race.
type refusingLog struct {
	sessions.Log
	mention []byte
	refused atomic.Int64
}

func (l *refusingLog) Append(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	seq, err := l.Log.Append(ctx, r, after)
	if err == nil && bytes.Contains(r.Data, l.mention) && l.refused.Add(1) == 1 {
		return 0, sessions.ErrConflict
	}
	return seq, err
}

func TestAHostThatWasTakenForDeadCannotAddItsReply(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, b := c.start(), c.start()
		a.once(inModel, func() error {
			a.dead.Store(true)
			b.say(t, "s", "q")
			a.dead.Store(false)
			return nil
		})
		_, err := a.ask("s", "q")
		require.ErrorContains(t, err, "another gateway took this session over")
		assert.Equal(t, []string{"q", "re q, of 1, #1"}, a.transcript(t, "s"))
	})
}

func TestOfTwoCommitsUnderOneKeyTheLoserIsADuplicate(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, b := c.start(), c.start()
		a.once(beforeAppend, func() error {
			status, err := b.commit("s", "q")
			assert.Equal(t, engine.Committed, status)
			return err
		})
		status, err := a.commit("s", "q")
		require.NoError(t, err)
		assert.Equal(t, engine.Duplicate, status)
		assert.Equal(t, []string{"q", "noted"}, a.transcript(t, "s"))
	})
}

func TestADeletionEndsTheMaintenanceThatIsRunning(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		running := make(chan context.Context)
		c.engine = newDiary(func(ctx context.Context, method, _ string) error {
			if method == "maintain" {
				running <- ctx
				<-ctx.Done()
			}
			return nil
		})
		a := c.start()
		a.say(t, "s", "q")
		maintenance := <-running
		require.Equal(t, 1, a.Leases())
		require.NoError(t, a.Delete(t.Context(), named("s")))
		require.Error(t, maintenance.Err())
		assert.Zero(t, a.Leases())
	})
}

func TestLegacyAnswersForABrokenEngineWhichIsOwedItsTurns(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		var mended atomic.Bool
		d := newDiary(func(context.Context, string, string) error {
			if mended.Load() {
				return nil
			}
			return errors.New("broken")
		})
		c.engine = d
		a, b := c.start(), c.start()
		a.say(t, "s", "one")
		second := a.say(t, "s", "two")
		assert.Equal(t, engine.LegacyID, second.Engine)
		assert.Contains(t, second.Degraded, "quarantined")
		mended.Store(true)
		assert.Equal(t, "diary", b.say(t, "s", "three").Engine)
		require.NoError(t, b.Deliver(t.Context(), named("s"), ""))
		assert.Equal(t, []string{"one", "two", "three"}, d.of("s"))
	})
}

func TestAForkLoadsOnAnotherHostBeforeAndAfterItsParentGoes(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a := c.start()
		a.say(t, "parent", "q")
		child, err := a.PrepareSubagent(t.Context(), named("parent"), handlers.Spawn{ChildKey: "fork", Mode: engine.Fork})
		require.NoError(t, err)
		_, err = a.StartSubagent(t.Context(), named("parent"), child.ChildID)
		require.NoError(t, err)
		a.say(t, "parent", "later")
		assert.Equal(t, []string{"q", "re q, of 1, #1"}, c.start().transcript(t, "fork"))
		require.NoError(t, a.Delete(t.Context(), named("parent")))
		assert.Equal(t, []string{"q", "re q, of 1, #1"}, c.start().transcript(t, "fork"))
	})
}

func TestSessionsAreListedInOrderAndByTenant(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a := c.start()
		for _, key := range []string{"x", "gone", "y", "z"} {
			a.say(t, key, "q")
		}
		require.NoError(t, a.Fork(t.Context(), named("x"), "", "copy"))
		require.NoError(t, a.Delete(t.Context(), named("gone")))
		list := func(tenant, after string, limit int) (keys []string, last projections.Head) {
			heads, err := a.Sessions(t.Context(), tenant, after, limit)
			require.NoError(t, err)
			for _, last = range heads {
				keys = append(keys, last.Key)
			}
			return keys, last
		}
		first, last := list("", "", 2)
		rest, _ := list("", last.ID, 9)
		others, _ := list("other", "", 9)
		assert.Equal(t, [][]string{{"x", "y"}, {"z", "copy"}, nil}, [][]string{first, rest, others})
		for id, want := range map[string]bool{last.ID: true, last.ID[:20]: false} {
			known, err := a.Knows(t.Context(), id)
			require.NoError(t, err)
			assert.Equal(t, want, known)
		}
		_, err := a.Find(t.Context(), turn.Name{Tenant: "other", Key: "x"})
		assert.ErrorContains(t, err, "no session has the key")
	})
}

func TestAnAnswerThatWritesNothingIsCheckedAgainstTheLog(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, lag := c.startLagging(t)
		b := c.start()
		a.say(t, "s", "q")
		require.NoError(t, a.Deliver(t.Context(), named("s"), ""))
		first := func() (n projections.Node) {
			require.NoError(t, b.View(t.Context(), named("s"), func(s *projections.Session) error {
				n = *s.Path[0]
				return nil
			}))
			return n
		}
		lag.Lock()
		catchUp := sync.OnceFunc(lag.Unlock)
		defer catchUp()
		require.NoError(t, b.Pin(t.Context(), named("s"), first().ID, true))
		a.once(beforeRead, func() error {
			catchUp()
			return nil
		})
		require.NoError(t, a.Pin(t.Context(), named("s"), first().ID, false))
		assert.False(t, first().Pinned)
	})
}

func TestAKeyIsLookedUpOnlyInProjectionsThatHaveCaughtUp(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, lag := c.startLagging(t)
		lag.Lock()
		_, err := a.commit("s", "q")
		time.AfterFunc(50*time.Millisecond, lag.Unlock)
		require.NoError(t, err)
		status, err := a.commit("s", "q")
		require.NoError(t, err)
		assert.Equal(t, engine.Duplicate, status)
	})
}

// onlooker notes how many messages each assemble is given.
type onlooker struct {
	legacy.Engine
	engine.TurnCommitter
	given chan int
}

func (onlooker) Info() engine.Info {
	return engine.Info{ID: "onlooker", Name: "Onlooker", TranscriptSemantics: engine.DurableTurns()}
}

func (o onlooker) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	o.given <- len(p.Messages)
	return o.Engine.Assemble(ctx, p)
}

func TestL4_AHostWhoseProjectionsLagDoesNotAssembleAheadOfAnothersTurn(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		e := onlooker{TurnCommitter: newDiary(func(context.Context, string, string) error { return nil }), given: make(chan int, 10)}
		c.engine = e
		a, lag := c.startLagging(t)
		a.say(t, "s", "one")
		s := a.Open(named("s").Subject())
		defer s.Close()
		require.NoError(t, s.LockTurn(t.Context())) // by then it owes no calls, and so will not claim first
		require.NoError(t, s.SaveNotes(t.Context()))
		s.UnlockTurn()
		require.NoError(t, a.CatchUp(t.Context()))
		lag.Lock()
		catchUp := sync.OnceFunc(lag.Unlock)
		defer catchUp()
		c.start().say(t, "s", "two")
		for _, at := range []point{beforeRead, beforeAppend} {
			a.once(at, func() error {
				catchUp()
				return nil
			})
		}
		a.say(t, "s", "three")
		assert.Equal(t, []int{0, 2, 4}, []int{<-e.given, <-e.given, <-e.given})
		assert.Empty(t, e.given)
	})
}

func TestAnIDIsLookedUpOnlyInProjectionsThatHaveCaughtUp(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, lag := c.startLagging(t)
		lag.Lock()
		id := c.start().say(t, "s", "q").SessionID
		a.once(beforeRead, func() error {
			lag.Unlock()
			return nil
		})
		known, err := a.Knows(t.Context(), id)
		require.NoError(t, err)
		assert.True(t, known)
	})
}

// rewriter changes the first entry in its maintenance, after before.
type rewriter struct {
	*diary
	before  func()
	outcome chan error
}

func (r rewriter) Maintain(ctx context.Context, p engine.MaintainParams) (result engine.MaintainResult, _ error) {
	page, err := p.Runtime.ReadTranscript(ctx, engine.ReadRequest{})
	if r.before(); err == nil {
		result, err = p.Runtime.RewriteTranscriptEntries(ctx, engine.RewriteRequest{Replacements: []engine.Replacement{
			{EntryID: page.Entries[0].ID, Message: engine.NewMessage(engine.RoleUser, "rewritten")},
		}})
	}
	r.outcome <- err
	return result, nil
}

func TestMaintenanceThatOutlastsItsLeaseCannotWrite(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		var late atomic.Int64
		c.world = func(holder string) sessions.World {
			world := sessions.RealWorld(holder)
			world.Now = func() time.Time { return time.Now().Add(time.Duration(late.Load())) }
			return world
		}
		outcome := make(chan error, 1)
		c.engine = rewriter{newDiary(func(context.Context, string, string) error { return nil }), func() { late.Store(int64(time.Hour)) }, outcome}
		a := c.start()
		a.say(t, "s", "q")
		require.ErrorIs(t, <-outcome, engine.ErrLeaseEnded)
		assert.Equal(t, "q", a.transcript(t, "s")[0])
	})
}
