package handlers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

const longTurns = 30

// longSession has a first turn under the key "first", 3 MB that a summary covers, and some turns since.
// It returns once the session has a snapshot.
func longSession(t *testing.T) (c *cluster, first string) {
	c = newCluster(onJetStream(t))
	t.Cleanup(c.close)
	h := c.start()
	first = h.say(t, "s", "first").Reply.Message.Text()
	s := h.Open(named("s").Subject())
	last := ""
	for i := range longTurns {
		last = h.NewID()
		require.NoError(t, s.Record(t.Context(), sessions.Settled, &events.Committed{Length: 4 + 2*i, Owes: engine.LegacyID, Entries: []engine.Entry{
			{ID: h.NewID(), Message: engine.NewMessage(engine.RoleUser, fmt.Sprint("old ", i, strings.Repeat(" pad", 25_000))), Tokens: 10},
			{ID: last, Message: engine.NewMessage(engine.RoleAssistant, fmt.Sprint("noted ", i)), Tokens: 10},
		}}))
	}
	s.Close()
	for i := range 8 {
		h.say(t, "s", fmt.Sprint("recent ", i))
	}
	// On a new host nothing else is using the session, so it is trimmed while its last prompt still has the old context.
	h = c.start()
	s = h.Open(named("s").Subject())
	require.NoError(t, s.Record(t.Context(), sessions.Settled, &events.Compacted{
		Summary: engine.Entry{ID: h.NewID(), Message: engine.NewMessage(engine.RoleCompactionSummary, "Much was said.")}, Through: last,
	}))
	s.Close()
	h.say(t, "s", "after")
	head := h.head(t)
	require.Eventually(t, func() bool {
		snapshot := c.journal[0].Views.Snapshot(head)
		return snapshot != nil && snapshot.Compactions == 1
	}, time.Minute, time.Millisecond)
	return c, first
}

func (h *host) head(t *testing.T) projections.Head {
	head, err := h.Find(t.Context(), named("s"))
	require.NoError(t, err)
	return head
}

// memory returns the size of the session in the host's memory, and whether it is trimmed.
func (h *host) memory(t *testing.T) (bytes int, trimmed bool) {
	require.NoError(t, h.Peek(t.Context(), named("s"), func(s *projections.Session) error {
		bytes, trimmed = s.Bytes, s.IsTrimmed()
		return nil
	}))
	return bytes, trimmed
}

func TestALongSessionGoesOnFromItsSnapshotAndLoadsTheRestWhenThatIsNeeded(t *testing.T) {
	t.Parallel()
	c, first := longSession(t)

	h := c.start()
	assert.Contains(t, h.say(t, "s", "next").Reply.Message.Text(), "of 20,", "the summary, nine turns and the question")
	var prompt string
	require.NoError(t, h.Peek(t.Context(), named("s"), func(s *projections.Session) error {
		prompt = s.TurnPrompt(s.Version).ID
		return nil
	}))
	body, err := h.Prompt(t.Context(), named("s"), prompt, nil)
	require.NoError(t, err)
	bytes, trimmed := h.memory(t)
	assert.True(t, trimmed)
	assert.Less(t, bytes, 300_000)

	h.say(t, "s", "one more")
	folded, err := h.Prompt(t.Context(), named("s"), prompt, nil)
	require.NoError(t, err)
	assert.Equal(t, string(folded), string(body))

	retried := c.start().say(t, "s", "first")
	assert.Equal(t, []any{true, first, engine.LegacyID}, []any{retried.Replayed, retried.Reply.Message.Text(), retried.Engine})

	texts := c.start().transcript(t, "s")
	require.Len(t, texts, 2*(longTurns+12))
	assert.Equal(t, "noted 7", texts[17])

	// What another host writes may name entries that this one lacks.
	require.NoError(t, c.start().UndoCompaction(t.Context(), named("s")))
	require.NoError(t, h.Peek(t.Context(), named("s"), func(s *projections.Session) error {
		assert.Len(t, s.Context, len(texts))
		return nil
	}))
}

func TestAWriteThatNamesAMissingEntryLoadsTheWholeSession(t *testing.T) {
	t.Parallel()
	c, _ := longSession(t)
	var old string
	require.NoError(t, c.start().View(t.Context(), named("s"), func(s *projections.Session) error {
		old = s.Path[21].ID
		return nil
	}))
	h := c.start()
	s := h.Open(named("s").Subject())
	defer s.Close()
	require.NoError(t, s.Record(t.Context(), sessions.Settled, &events.Pinned{Entry: old, Pinned: true}))
	assert.Contains(t, h.say(t, "s", "next").Reply.Message.Text(), "of 21,")
}

func TestDeletingATrimmedSessionRetiresAllItsKeysAndDropsItsSnapshot(t *testing.T) {
	t.Parallel()
	c, _ := longSession(t)
	h := c.start()
	_, trimmed := h.memory(t)
	require.True(t, trimmed)
	head := h.head(t)
	require.NoError(t, h.Delete(t.Context(), named("s")))

	_, err := h.ask("s", "first")
	var refusal *turn.Refusal
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, turn.CodeDeleted, refusal.Code)
	require.NoError(t, h.CatchUp(t.Context()))
	views := c.journal[0].Views
	require.NoError(t, views.Flush())
	assert.Nil(t, views.Snapshot(head))
	require.NoError(t, views.Erase(t.Context()))
	found, err := archive.Search(views.Dir(), "Much was said.", "recent 7")
	require.NoError(t, err)
	assert.Empty(t, found)
}
