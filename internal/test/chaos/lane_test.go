//go:build unix

package chaos

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/anishathalye/porcupine"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// laneKind says how a lane's sessions are used.
type laneKind struct {
	// A session with several writers has no tool loops, since another's message would end them.
	writers int
	// maxTurns bounds a session, and with it each read and the check of its history.
	maxTurns int
	// resends is set for a client that sends its whole history, and keyless if that is all
	// that the gateway has to find its session by.
	resends, keyless bool
}

var laneKinds = []laneKind{
	{writers: 1, maxTurns: 3000},
	{writers: 1, maxTurns: 300}, {writers: 1, maxTurns: 300}, {writers: 1, maxTurns: 300},
	{writers: 2, maxTurns: 600}, {writers: 2, maxTurns: 600}, {writers: 2, maxTurns: 600},
	{writers: 1, maxTurns: 80, resends: true},
	{writers: 1, maxTurns: 80, resends: true, keyless: true},
}

const (
	// A session's key and each of its messages have one of these words, and nothing else does.
	kept, doomed = "to-be-kept", "to-be-deleted"
	// firstTurns is the length of a lane's first sessions, so that the shortest run deletes some.
	firstTurns = 6
	// One session in largeEvery ends with a message that is too large for a frame.
	largeEvery = 3
)

// lane has one session after another, and checks each as it ends. So the memory and the
// checks of a run grow no faster than its length.
type lane struct {
	laneKind
	*load
	name    string
	clients []*client
	// readable is the session that other lanes may read. latestTurn is when the last turn began
	// that has been acknowledged.
	readable   atomic.Pointer[session]
	latestTurn atomic.Int64
}

// session is the clients' record of one session.
type session struct {
	lane      *lane
	key, fate string
	turns     atomic.Int64

	// reading is held by other lanes while they read it. It guards closed.
	reading sync.RWMutex
	closed  bool

	mu      sync.Mutex
	history []porcupine.Operation
}

func (l *lane) run() {
	first := l.clients[0]
	for number := 0; !l.isOver(); number++ {
		s, length := &session{lane: l, fate: kept}, int64(firstTurns+first.random.IntN(l.maxTurns))
		if number == 0 {
			length = firstTurns
		}
		// Without a key, a late request could rightly start a deleted session again.
		if number%2 == 0 && !l.keyless {
			s.fate = doomed
		}
		s.key = fmt.Sprint(l.name, ".", number, ".", s.fate)
		for _, c := range l.clients {
			c.session = s
		}
		var told transcript
		if l.resends {
			told = first.resendUntil(length)
		} else {
			told = l.converse(s, length, number%largeEvery == 0 && l.writers > 1)
		}
		state, _ := first.send(get(sessionPath(s.key, "")))
		l.compactions.Add(state.Get("compactions").Int())
		if s.fate == doomed {
			l.seeBeforeDeletion(s)
			first.delete(s.key)
		} else {
			l.ledger.keep(s.key, told)
		}
	}
}

// converse has the lane's clients write to a session, and checks all that they and its readers
// saw. It returns the transcript.
func (l *lane) converse(s *session, length int64, endsLarge bool) transcript {
	first := l.clients[0]
	began := l.now()
	first.chat(false, tn.User(first.text())) // a session that does not exist yet cannot be read
	l.countTurn(s, began)
	l.readable.Store(s)
	var writing sync.WaitGroup
	for _, c := range l.clients {
		writing.Go(func() {
			for s.turns.Load() < length && !l.isOver() {
				c.converse(l.writers > 1)
			}
		})
	}
	writing.Wait()

	s.reading.Lock()
	s.closed = true
	s.reading.Unlock()
	if endsLarge {
		first.commit(first.text() + strings.Repeat(" "+s.fate, 60_000))
		l.largeBodies.Add(1)
	}
	final := first.read(s)
	if l.ctx.Err() != nil {
		return final // the history has requests that were given up
	}
	if err := check(s.history); err != nil {
		l.fail(fmt.Errorf("the history of %s: %w", s.key, err))
	}
	l.operations.Add(int64(len(s.history)))
	return final
}
