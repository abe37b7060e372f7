package sessions

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cache makes sure that a session is in memory at most once, and keeps idle ones
// there up to a bound in bytes.
type cache struct {
	maxBytes int

	mu    sync.Mutex
	inUse map[string]*Session
	idle  *simplelru.LRU[string, *Session]
	bytes int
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
		s, _ = c.idle.Peek(subject)
		if !c.idle.Remove(subject) {
			s = create()
		}
		c.inUse[subject] = s
	}
	s.users++
	return s
}

func (c *cache) put(s *Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.users--
	if s.users > 0 {
		return
	}
	delete(c.inUse, s.Subject)
	// With no users left, nobody else can be reading the state.
	if s.state.Exists() {
		s.idleBytes = s.state.Bytes + s.Memo.Prompt.Bytes()
		c.idle.Add(s.Subject, s)
		c.bytes += s.idleBytes
	}
	for c.bytes > c.maxBytes {
		c.idle.RemoveOldest()
	}
}
