// Package resent parses only what is new in a request whose client sends its whole history each time.
//
// A history is an opening and then exchanges: a reply, with all that follows it up to the next. An
// exchange means the same wherever it stands. So those that an earlier request had, byte for byte, are cut
// out of the body before it is parsed, and their messages are put back afterwards. Large members,
// such as the tools, are spared in the same way.
package resent

import (
	"hash/maphash"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Weight is what a piece of a body counts for when its request is admitted.
type Weight struct{ Memory, Objects int }

func (w *Weight) add(more Weight) {
	w.Memory += more.Memory
	w.Objects += more.Objects
}

// Cache holds the latest request of each recent conversation, up to a bound in bytes.
type Cache struct {
	maxBytes int
	weigh    func(piece []byte, depth int) Weight
	seed     maphash.Seed

	mu     sync.Mutex
	recent *simplelru.LRU[conversation, kept]
	// ofSession has the keys of recent by subject.
	ofSession map[string]map[conversation]struct{}
	bytes     int
}

type kept struct {
	*Reading
	subject string
}

// conversation finds a request's predecessor. A wrong one only spares less, since bytes are compared.
type conversation struct {
	// name has the tenant, so that none can learn from a request's speed what another has sent.
	name       turn.Name
	api        wire.API
	firstReply uint64
}

// NewCache takes a function that weighs a piece of JSON which lies in that many arrays and objects.
func NewCache(maxBytes int, weigh func(piece []byte, depth int) Weight) *Cache {
	c := &Cache{maxBytes: maxBytes, weigh: weigh, seed: maphash.MakeSeed(), ofSession: map[string]map[conversation]struct{}{}}
	c.recent, _ = simplelru.NewLRU(math.MaxInt, c.removed) // the size is valid
	return c
}

// hasRoom keeps one conversation from pushing out most of the others.
func (c *Cache) hasRoom(bytes int) bool { return bytes <= c.maxBytes/4 }

func (c *Cache) get(key conversation) *Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	k, _ := c.recent.Get(key)
	return k.Reading
}

// Keep remembers a request, if there is anything of it to remember, until it is displaced or the session
// with that subject is forgotten. Its name does not say which that is: a history can find its own session.
func (c *Cache) Keep(subject string, r *Reading) {
	if r == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Remove(r.key)
	if !c.hasRoom(r.bytes) {
		return
	}
	if c.ofSession[subject] == nil {
		c.ofSession[subject] = map[conversation]struct{}{}
	}
	c.ofSession[subject][r.key] = struct{}{}
	c.recent.Add(r.key, kept{r, subject})
	c.bytes += r.bytes
	for c.bytes > c.maxBytes {
		c.recent.RemoveOldest()
	}
}

// Forget drops all that has been kept for a session.
func (c *Cache) Forget(subject string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.ofSession[subject] {
		c.recent.Remove(key)
	}
}

func (c *Cache) removed(key conversation, k kept) {
	c.bytes -= k.bytes
	if delete(c.ofSession[k.subject], key); len(c.ofSession[k.subject]) == 0 {
		delete(c.ofSession, k.subject)
	}
}

// Bytes returns how much the cache holds.
func (c *Cache) Bytes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}
