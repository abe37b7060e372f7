package recall

import (
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"
)

const (
	// An index that has not been used for maxIdle goes, whatever room there is.
	// A worker that was not the one told of a deletion is rid of it so.
	maxIdle = time.Hour
	// sessionBytes is the memory of a session with no entries.
	sessionBytes = 2 << 10
)

// session is all that the engine holds of one.
type session struct {
	id string
	// backlogs is the cache's.
	backlogs *semaphore.Weighted

	// locked guards what follows. It is held across a read of the transcript, never a model call.
	locked  *semaphore.Weighted
	archive archive
	marks   []mark
	// caughtUp says that the latest read reached the transcript's end.
	caughtUp bool
	// turn holds the open turn, as the latest call of a tool had it.
	turn archive
	// digest and recalled are those of the latest prompt.
	digest   digest
	recalled recollection

	// hostsSize is the working size that the host last asked for, or 0.
	hostsSize atomic.Int64

	// summarising is held while summaries are written, and guards retryAt.
	summarising *semaphore.Weighted
	retryAt     time.Time

	// bytes is the archive's size. Charged and used are the cache's.
	bytes   atomic.Int64
	charged int
	used    time.Time
}

func (c *sessions) blank(id string) *session {
	return &session{id: id, backlogs: c.backlogs, locked: semaphore.NewWeighted(1), summarising: semaphore.NewWeighted(1)}
}

func (s *session) lock(ctx context.Context) error { return s.locked.Acquire(ctx, 1) }

func (s *session) unlock() {
	s.bytes.Store(int64(s.archive.size() + s.turn.size() + s.digest.size()))
	s.locked.Release(1)
}

// sessions is a cache that is bounded in bytes.
type sessions struct {
	// backlogs bounds the sessions that index a backlog at one moment.
	backlogs *semaphore.Weighted

	mu              sync.Mutex
	recent          *simplelru.LRU[string, *session]
	bytes, maxBytes int
	// expiry is set while there is a session to expire.
	expiry *time.Timer
}

func newSessions(maxBytes int) *sessions {
	c := &sessions{maxBytes: maxBytes, backlogs: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)-1)))}
	c.recent, _ = simplelru.NewLRU(math.MaxInt32, func(_ string, s *session) { c.bytes -= s.charged }) // fails only for a size below 1
	return c
}

// open returns the session with that id, which the caller must close.
func (c *sessions) open(id string) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, cached := c.recent.Get(id)
	if !cached {
		s = c.blank(id)
		c.recent.Add(id, s)
	}
	s.used = time.Now()
	return s
}

// close counts what the session has grown by, and makes room.
func (c *sessions) close(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, _ := c.recent.Peek(s.id); cached == s {
		size := sessionBytes + int(s.bytes.Load())
		c.bytes, s.charged = c.bytes+size-s.charged, size
	}
	for c.recent.Len() > 1 && c.bytes > c.maxBytes {
		c.recent.RemoveOldest()
	}
	if c.expiry == nil {
		c.expiry = time.AfterFunc(maxIdle, c.expire)
	}
}

// expire drops the idle sessions, and comes back for the next.
func (c *sessions) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.expiry = nil; c.recent.Len() > 0; c.recent.RemoveOldest() {
		if _, oldest, _ := c.recent.GetOldest(); time.Since(oldest.used) < maxIdle {
			c.expiry = time.AfterFunc(maxIdle-time.Since(oldest.used), c.expire)
			return
		}
	}
}

func (c *sessions) drop(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Remove(id)
}
