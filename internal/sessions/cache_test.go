package sessions

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// visit uses a session of that size, and reports whether it was in memory.
func visit(c *cache, subject string, bytes int) (found bool) {
	found = true
	s := c.get(subject, func() *Session {
		found = false
		return &Session{Subject: subject}
	})
	s.state.ID, s.state.Bytes = subject, bytes
	c.put(s) // is turned back
	c.put(s)
	return found
}

func TestASessionLargerThanTheCacheStaysForAWhileAndEvictsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(1000)
		visit(c, "a", 400)
		visit(c, "b", 400)
		visit(c, "large", 5000)
		for range 3 {
			time.Sleep(keepLarge / 2)
			assert.True(t, visit(c, "large", 5000))
		}
		visit(c, "huge", maxLargeBytes+1)
		assert.False(t, visit(c, "huge", maxLargeBytes+1))
		assert.True(t, visit(c, "a", 400))
		assert.True(t, visit(c, "b", 400))
		assert.True(t, visit(c, "large", 5000))

		time.Sleep(keepLarge + time.Second)
		assert.False(t, visit(c, "large", 5000))
		visit(c, "c", 400)
		assert.False(t, visit(c, "a", 400), "the cache is still bounded")
	})
}

func TestTheLastUserOfASessionIsTurnedBackAfterEveryOtherHasLeft(t *testing.T) {
	c := newCache(1000)
	get := func() *Session { return c.get("s", func() *Session { return &Session{Subject: "s"} }) }
	first, last := get(), get()
	assert.True(t, c.put(first))
	assert.False(t, c.put(last))
	assert.True(t, c.put(get()), "a visitor, while the last is trimming")
	assert.False(t, c.put(last))
	assert.True(t, c.put(last))
	assert.Empty(t, c.inUse)
}
