package handlers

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
	inUse map[string]*session
	idle  *simplelru.LRU[string, *session]
	bytes int
}

func newCache(maxBytes int) *cache {
	c := &cache{maxBytes: maxBytes, inUse: map[string]*session{}}
	c.idle, _ = simplelru.NewLRU(math.MaxInt, func(_ string, s *session) { c.bytes -= s.idleBytes })
	return c
}

// get returns the subject's session, or the one that create makes. It stays in
// memory until it is put back.
func (c *cache) get(subject string, create func() *session) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.inUse[subject]
	if s == nil {
		if s, _ = c.idle.Peek(subject); !c.idle.Remove(subject) {
			s = create()
		}
		c.inUse[subject] = s
	}
	s.users++
	return s
}

func (c *cache) put(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	delete(c.inUse, s.subject)
	// With no users left, nobody else can be reading the state.
	if s.idleBytes = s.state.Bytes; s.state.Exists() {
		c.idle.Add(s.subject, s)
		c.bytes += s.idleBytes
	}
	for c.bytes > c.maxBytes {
		c.idle.RemoveOldest()
	}
}
