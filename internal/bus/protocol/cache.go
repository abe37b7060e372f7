package protocol

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnpipe/turnpipe/engine"
)

// The cache's bounds. The context last used stays, however large it is.
const (
	maxCachedContexts = 16 << 10
	maxCachedBytes    = 64 << 20
	// entryBytes is an entry's memory beside its text.
	entryBytes = 400
)

// contextCache remembers each session's context, so that calls need carry only
// what is new.
type contextCache struct {
	mu       sync.Mutex
	sessions *simplelru.LRU[string, cachedContext]
	bytes    int
}

type cachedContext struct {
	id      string
	entries []engine.Entry
	bytes   int
}

func newContextCache() *contextCache {
	c := &contextCache{}
	c.sessions, _ = simplelru.NewLRU(maxCachedContexts, func(_ string, old cachedContext) { c.bytes -= old.bytes })
	return c
}

// resolve returns the entries that head stands for, fetching those it lacks.
func (c *contextCache) resolve(ctx context.Context, host remoteRuntime, sessionID string, head *ContextHead) ([]engine.Entry, error) {
	cached := c.take(sessionID, head.ID)
	defer func() { c.put(sessionID, cached) }()
	for tailStart := head.Length - len(head.Tail); len(cached.entries) < head.Length; {
		var page ContextPage
		if have := len(cached.entries); have >= tailStart {
			page.Entries = head.Tail[have-tailStart:]
		} else {
			var err error
			if page, err = request[ContextPage](ctx, host, OpContext, ContextRequest{From: have}); err != nil {
				return nil, err
			}
		}
		if len(page.Entries) == 0 {
			return nil, errors.New("the host sent an empty page")
		}
		cached.entries = append(cached.entries, page.Entries...)
		for i := range page.Entries {
			cached.bytes += page.Entries[i].Size() + entryBytes
		}
	}
	return slices.Clip(cached.entries[:head.Length]), nil
}

// take removes the context from the cache, so that only its taker appends to it.
func (c *contextCache) take(sessionID, id string) cachedContext {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached, _ := c.sessions.Peek(sessionID)
	c.sessions.Remove(sessionID)
	if cached.id != id {
		return cachedContext{id: id}
	}
	return cached
}

func (c *contextCache) put(sessionID string, cached cachedContext) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sessions.Remove(sessionID)
	c.sessions.Add(sessionID, cached)
	c.bytes += cached.bytes
	for c.bytes > maxCachedBytes && c.sessions.Len() > 1 {
		c.sessions.RemoveOldest()
	}
}
