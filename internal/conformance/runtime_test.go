package conformance

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

func TestTheRuntimeRewritesAllOrNoneAndThenResetsTheCursor(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), &sessionLog{}
	turn := (&session{topic: newTopic()}).nextTurn()
	log.accept(turn)
	rt := log.lend()
	page, err := rt.ReadTranscript(ctx, engine.ReadRequest{Limit: 2})
	require.NoError(t, err)
	assert.Equal(t, engine.Page{Entries: turn[:2], Cursor: page.Cursor, More: true}, page)

	rewrite := func(ids ...string) error {
		req := engine.RewriteRequest{Base: page.Cursor}
		for _, id := range ids {
			req.Replacements = append(req.Replacements, engine.Replacement{EntryID: id, Message: engine.NewMessage(engine.RoleAssistant, "Short.")})
		}
		_, err := rt.RewriteTranscriptEntries(ctx, req)
		return err
	}
	for why, id := range map[string]string{"unknown": "other", "role": turn[0].ID, "tool pair": turn[1].ID} {
		require.ErrorIs(t, rewrite(turn[4].ID, id), engine.ErrRewriteRefused, why)
	}
	assert.Equal(t, turn, log.entries())
	require.NoError(t, rewrite(turn[4].ID))
	require.ErrorIs(t, rewrite(log.entries()[4].ID), engine.ErrRewriteRefused, "a stale base")

	page, err = rt.ReadTranscript(ctx, engine.ReadRequest{Cursor: page.Cursor})
	require.NoError(t, err)
	assert.True(t, page.Reset)
	assert.Equal(t, "Short.", page.Entries[4].Text())
	assert.NotEqual(t, turn[4].ID, page.Entries[4].ID)

	rt.ended.Store(true)
	assert.ErrorIs(t, rewrite(), engine.ErrLeaseEnded)
}
