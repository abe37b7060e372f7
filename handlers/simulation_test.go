package handlers_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/store"
)

// One seed has simSessions × simClients × simTurns turns.
const simHosts, simSessions, simClients, simTurns = 3, 10, 2, 10

// TURNPIPE_TURNS says how many turns to simulate, and TURNPIPE_SEED which seed to begin with.
func TestNoTurnIsLostOrDoubledAmongFailingHosts(t *testing.T) {
	turns, _ := strconv.Atoi(cmp.Or(os.Getenv("TURNPIPE_TURNS"), "2000"))
	first, _ := strconv.Atoi(os.Getenv("TURNPIPE_SEED"))
	faults := &tally{}
	t.Cleanup(func() {
		t.Logf("%d turns, with %v", turns, faults.counts)
		assert.Len(t, faults.counts, 10, "every kind of fault has happened")
	})
	for seed := first; seed < first+max(1, turns/(simSessions*simClients*simTurns)); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, seed, faults)
		})
	}
}

func TestASeedRepeatsItsSimulation(t *testing.T) {
	t.Parallel()
	once := simulate(t, 1, &tally{})
	assert.Equal(t, once, simulate(t, 1, &tally{}))
	assert.NotEqual(t, once, simulate(t, 2, &tally{}))
}

type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(fault string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[fault]++
}

// simulation runs in a bubble, whose clock moves only while every goroutine waits. Each meeting
// with the world takes a time that is drawn from the seed, so those come one by one, in the seed's order.
type simulation struct {
	*cluster
	seed   int
	faults *tally
	calm   atomic.Bool
	// skew holds how far each host's clock is off.
	skew       sync.Map
	failedOnce sync.Map
}

// draw depends on the moment and not on earlier draws, so it is the same whichever goroutine is first.
func (s *simulation) draw(n int, about ...any) int {
	sum := sha256.Sum256(fmt.Append(nil, s.seed, time.Now().UnixNano(), about))
	return int(binary.BigEndian.Uint64(sum[:]) % uint64(n))
}

func (s *simulation) pause(most time.Duration, about ...any) {
	time.Sleep(time.Duration(1 + s.draw(int(most), about...)))
}

func (s *simulation) strikes(fault string, oneIn int, about ...any) bool {
	struck := !s.calm.Load() && s.draw(oneIn, fault, about) == 0
	if struck {
		s.faults.add(fault)
	}
	return struck
}

func (s *simulation) meet(h *host, at point, about string) error {
	most := 2 * time.Millisecond
	if at == inModel {
		most = 300 * time.Millisecond
	}
	s.pause(most, h.Holder, at, about)
	// A stall outlasts every lease, and the patience of peers who get no answer.
	if s.draw(1500, "stall", h.Holder, about) == 0 {
		s.pause(time.Minute, h.Holder, about)
	}
	oneIn := map[point]int{beforeAsk: 3, afterAsk: 6}[at]
	if s.strikes("lost "+string(at), cmp.Or(oneIn, 40), h.Holder, about) {
		return errLost
	}
	// A deposed leader answers first, whatever the real one has done.
	if at == afterAppend && s.strikes("false conflict", 40, h.Holder, about) {
		return sessions.ErrConflict
	}
	return nil
}

func (s *simulation) world(holder string) sessions.World {
	world, skew, ids := sessions.RealWorld(holder), &atomic.Int64{}, &atomic.Uint64{}
	s.skew.Store(holder, skew)
	now := func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
	world.Env = turn.Env{Holder: holder, Now: now, NewID: func() string {
		id := ulid.MustNew(ulid.Timestamp(now()), nil)
		binary.BigEndian.PutUint64(id[8:], ids.Add(1))
		copy(id[6:12], events.HashStrings(holder))
		return id.String()
	}}
	world.Pick = func(n int) int { return s.draw(n, holder) }
	world.Waits = func() func() {
		delay := time.Duration(1 + s.draw(100_000, holder))
		return func() { time.Sleep(delay) }
	}
	var started atomic.Int64
	world.Go = func(work func()) {
		after := time.Duration(1000 + started.Add(1)%1000)
		time.AfterFunc(after, work)
	}
	world.Later = world.Go
	return world
}

func (s *simulation) inEngine(_ context.Context, method, about string) error {
	s.pause(20*time.Millisecond, method, about)
	// An engine that fails three times in one commit is passed over, by design.
	if _, failed := s.failedOnce.Load(about); !failed && method == "commitTurn" && s.strikes("lost engine call", 100, about) {
		s.failedOnce.Store(about, true)
		return errLost
	}
	return nil
}

func (s *simulation) boot() {
	h := s.start()
	for h.Sweep(context.Background()) != nil {
		time.Sleep(time.Millisecond)
	}
}

func (s *simulation) harass() {
	for !s.calm.Load() {
		s.pause(time.Second, "harass")
		alive := s.alive()
		victim := alive[s.draw(len(alive), "victim")]
		if s.strikes("clock jump", 2) {
			skew, _ := s.skew.Load(victim.Holder)
			skew.(*atomic.Int64).Store(int64(time.Duration(s.draw(7200, "skew")-3600) * time.Second))
		} else if s.strikes("crash", 2) {
			s.boot()
			victim.dead.Store(true)
		}
	}
}

// converse sends each turn to any host until one takes it, and returns the turns as their client saw them.
func (s *simulation) converse(t *testing.T, session string, client int) (seen []string) {
	for i := range simTurns {
		question, answer := fmt.Sprintf("%s/%d/%d", session, client, i), ""
		for attempt := 0; answer == ""; attempt++ {
			s.pause(100*time.Millisecond, question)
			alive := s.alive()
			h, err := alive[s.draw(len(alive), question)], error(nil)
			if i%4 == 3 {
				if _, err = h.commit(session, question); err == nil {
					answer = "noted"
				}
			} else if a, failure := h.ask(session, question); failure == nil {
				answer = a.Reply.Message.Text()
			} else {
				err = failure
			}
			if !assert.Less(t, attempt, 100, "%s: %v", question, err) {
				return seen
			}
		}
		seen = append(seen, question, answer)
	}
	return seen
}

// simulate returns who wrote what to the log, in order.
func simulate(t *testing.T, seed int, faults *tally) (trace []string) {
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{cluster: newCluster(sessions.InMemory()), seed: seed, faults: faults}
		engine := newDiary(s.inEngine)
		s.engine, s.cluster.meet, s.cluster.world = engine, s.meet, s.world
		defer s.close()
		for range simHosts {
			s.boot()
		}
		var clients, chaos sync.WaitGroup
		chaos.Go(s.harass)
		var seen [simSessions][simClients][]string
		for session := range simSessions {
			for client := range simClients {
				clients.Go(func() { seen[session][client] = s.converse(t, fmt.Sprint("s", session), client) })
			}
		}
		clients.Wait()
		s.calm.Store(true)
		chaos.Wait()

		// A fresh host has to find all of it in the log, and finish what the others have left.
		for _, h := range s.alive() {
			h.dead.Store(true)
		}
		s.boot()
		time.Sleep(3 * time.Minute)
		last := s.alive()[0]
		for session := range simSessions {
			key := fmt.Sprint("s", session)
			checkTurns(t, last.transcript(t, key), seen[session][:], engine.of(key))
			head, err := last.Find(t.Context(), named(key))
			require.NoError(t, err)
			assert.False(t, head.Unsettled(), "%+v", head)
		}
		trace = traceOf(t, s.journal[0].Log)
	})
	return trace
}

func checkTurns(t *testing.T, transcript []string, seen [][]string, delivered []string) {
	byClient, questions := make([][]string, len(seen)), []string(nil)
	for pair := range slices.Chunk(transcript, 2) {
		client, err := strconv.Atoi(strings.Split(pair[0], "/")[1])
		require.NoError(t, err)
		byClient[client], questions = append(byClient[client], pair...), append(questions, pair[0])
	}
	assert.Equal(t, seen, byClient, "each turn is there once, in its client's order, with the reply that the client got")
	assert.Equal(t, questions, delivered, "the engine has had each turn, in order")
}

func traceOf(t *testing.T, log sessions.Log) (trace []string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(t, log.FollowLazily(ctx, 0, func(r events.Record, _ store.Body) error {
		frame, err := r.Decode()
		for _, e := range frame.Events {
			trace = append(trace, fmt.Sprint(r.Subject, " ", e.Time().UnixMilli(), " ", e.Type()))
		}
		return err
	}), context.DeadlineExceeded)
	return trace
}
