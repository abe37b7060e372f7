package sessions

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A session that would take over half of the cache waits beside it instead, so that it evicts no others
// and is not loaded again for each turn. There is room for one, of up to maxLargeBytes, for keepLarge.
const (
	maxLargeBytes = 256 << 20
	keepLarge     = time.Minute
)

// cache makes sure that a session is in memory at most once, and keeps idle ones
// there up to a bound in bytes.
type cache struct {
	maxBytes int

	mu    sync.Mutex
	inUse map[string]*Session
	idle  *simplelru.LRU[string, *Session]
	bytes int
	// large is let go by largeTimer.
	large      *Session
	largeTimer *time.Timer
}

func newCache(maxBytes int) *cache {
	c := &cache{maxBytes: maxBytes, inUse: map[string]*Session{}}
	c.idle, _ = simplelru.NewLRU(math.MaxInt, func(_ string, s *Session) { c.bytes -= s.idleBytes })
	return c
}

// get returns the subject's session, or the one that create makes. It stays in
// memory until it is put back.
func (c *cache) get(subject string, create func() *Session) *Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.inUse[subject]
	if s == nil {
		if s = c.takeIdle(subject); s == nil {
			s = create()
		}
		c.inUse[subject] = s
	}
	s.users++
	s.isUsed = true
	return s
}

func (c *cache) takeIdle(subject string) *Session {
	if s := c.large; s != nil && s.Subject == subject {
		c.large = nil
		return s
	}
	s, _ := c.idle.Peek(subject)
	c.idle.Remove(subject)
	return s
}

func (c *cache) hasOneUser(s *Session) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return s.users == 1
}

// canHold reports whether an idle session of that size stays in memory.
func (c *cache) canHold(bytes int) bool {
	return c.maxBytes > 0 && bytes <= max(c.maxBytes, maxLargeBytes)
}

// put lets a user leave. It turns the last one back to trim the session first, and
// does so again if another has come and gone meanwhile.
func (c *cache) put(s *Session) (left bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.users == 1 && s.isUsed {
		s.isUsed = false
		return false
	}
	s.users--
	if s.users > 0 {
		return true
	}
	delete(c.inUse, s.Subject)
	// With no users left, nobody else can be reading the state.
	s.idleBytes = s.state.Bytes + s.Memo.Prompt.Bytes()
	switch {
	case !s.state.Exists() || !c.canHold(s.idleBytes):
	case s.idleBytes > c.maxBytes/2 && s.idleBytes <= maxLargeBytes:
		c.putLarge(s)
	default:
		c.idle.Add(s.Subject, s)
		c.bytes += s.idleBytes
	}
	for c.bytes > c.maxBytes {
		c.idle.RemoveOldest()
	}
	return true
}

func (c *cache) putLarge(s *Session) {
	c.large = s
	if c.largeTimer != nil {
		c.largeTimer.Reset(keepLarge)
		return
	}
	c.largeTimer = time.AfterFunc(keepLarge, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.large = nil
	})
}
