//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/archive"
)

// erasureLimit is how soon a deleted session must be in no file of a cluster.
const erasureLimit = 10 * time.Minute

// ledger is what has become of the sessions that have ended.
type ledger struct {
	mu      sync.Mutex
	kept    map[string]transcript
	deleted []string
}

func (l *ledger) keep(key string, t transcript) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.kept == nil {
		l.kept = map[string]transcript{}
	}
	l.kept[key] = t
}

func (l *ledger) someDeleted(random *rand.Rand) (key string, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	pick := random.Float64() // drawn in any case, so that the seed decides the later draws
	if len(l.deleted) == 0 {
		return "", false
	}
	return l.deleted[int(pick*float64(len(l.deleted)))], true
}

func (c *client) delete(key string) {
	reply, retried := c.send(request{method: http.MethodDelete, path: sessionPath(key, "")}, http.StatusNotFound)
	if reply.Status == http.StatusNotFound && !retried {
		c.fail(fmt.Errorf("the first deletion of %s gave %s", key, describe(reply)))
	}
	c.requireGone(key)
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	c.ledger.deleted = append(c.ledger.deleted, key)
}

func (c *client) requireGone(key string) {
	if reply, _ := c.send(readRequest(key, ""), http.StatusNotFound); reply.Status != http.StatusNotFound {
		c.fail(fmt.Errorf("the deleted %s is served: %.300s", key, describe(reply)))
	}
}

// checkLedger requires of every node each kept session as its clients last saw it, with the same
// ids, and no deleted one.
func (r *run) checkLedger() {
	for key, want := range r.ledger.kept {
		var first []string
		for i, n := range r.nodes {
			got, ids := transcriptOf(), []string{}
			for _, entry := range n.List(sessionPath(key, "/messages?limit=5000")) {
				ids = append(ids, entry.Get("id").Str)
			}
			for _, message := range n.List(sessionPath(key, "/messages?format=openai&limit=5000")) {
				got = got.with(label(message.Get("content").Str))
			}
			if i == 0 {
				first = ids
			}
			require.Equal(r.t, want, got, "%s at %s", key, n.name)
			require.True(r.t, slices.Equal(first, ids), "the entries of %s differ between %s and %s", key, r.nodes[0].name, n.name)
		}
	}
	for _, n := range r.nodes {
		for _, key := range r.ledger.deleted {
			require.Equal(r.t, http.StatusNotFound, n.attempt(patience, readRequest(key, "")).Status, "the deleted %s at %s", key, n.name)
		}
		for _, listed := range n.List("/api/v1/sessions?limit=1000") {
			require.NotContains(r.t, listed.Get("key").Str, doomed, "listed at %s", n.name)
		}
	}
}

// awaitErasure returns how long it took until no file had a deleted session's key or text.
func (r *run) awaitErasure() time.Duration {
	require.True(r.t, r.seenOnDisk.Load(), "the search found no session before its deletion")
	began := time.Now()
	for _, n := range r.nodes {
		require.NotEmpty(r.t, n.filesWith(kept), "the search finds no text at all at %s", n.name)
		for found := n.filesWith(doomed); len(found) > 0; found = n.filesWith(doomed) {
			require.Less(r.t, time.Since(began), erasureLimit, "deleted sessions are still in %v", found)
			time.Sleep(time.Second + time.Since(began)/8) // each search reads the whole folder
		}
	}
	return time.Since(began).Round(time.Second)
}

func (n *node) filesWith(text string) []string {
	found, err := archive.Search(n.data, text)
	require.NoError(n.T, err)
	return found
}

// seeBeforeDeletion shows, once in a run, that the search finds what this build has written of a session.
func (l *load) seeBeforeDeletion(s *session) {
	if l.seenOnDisk.Load() || !l.upgraded.Load() {
		return
	}
	for _, n := range l.nodes {
		// A fault may have taken the node's disk, and then a later session is seen.
		if found, _ := archive.Search(filepath.Join(n.data, "jetstream"), s.key); len(found) > 0 {
			l.seenOnDisk.Store(true)
			return
		}
	}
}
