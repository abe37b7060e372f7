package sessions

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
)

func TestASessionIsNotTrimmedUnderAUserWhoCameAsTheLastWasLeaving(t *testing.T) {
	st := New(t.Context(), Config{World: RealWorld("host"), Journal: InMemory(), TrimBytes: 1, Logger: slog.New(slog.DiscardHandler)})
	defer st.Close(t.Context())
	leaver := st.Open(events.Subject("", "s"))
	require.NoError(t, leaver.Record(t.Context(), Guard{}, &events.Created{Key: "s"}))
	require.False(t, st.cache.put(leaver))

	newcomer := st.Open(leaver.Subject)
	leaver.shrink()
	leaver.Close()
	assert.False(t, newcomer.state.IsTrimmed())
	newcomer.Close()
	assert.True(t, newcomer.state.IsTrimmed())
}
