package turn

import (
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

func TestAnImportGoesOnFromARewrittenEntry(t *testing.T) {
	t.Parallel()
	env := Env{Now: time.Now, NewID: func() string { return ulid.Make().String() }}
	var s projections.Session
	apply := func(batch ...events.Event) {
		record, err := s.NextFrame(batch).Encode(Name{}.Subject())
		require.NoError(t, err)
		require.NoError(t, s.Apply(record))
	}
	items := []Item{
		{ID: "a", Message: engine.NewMessage(engine.RoleUser, "long")}, {ID: "aside", Aside: "{}"},
		{ID: "summary", Message: engine.NewMessage(engine.RoleCompactionSummary, "gist"), Through: "a"},
		{ID: "b", Message: engine.NewMessage(engine.RoleUser, "more")},
	}
	batch, _, err := Transcript{Items: items[:2]}.Merge(&s, env, Name{Key: "k"}, "legacy")
	require.NoError(t, err)
	apply(batch...)
	apply(env.Event(&events.Rewritten{Entries: map[string]engine.Entry{"a": {ID: "a2", Message: engine.NewMessage(engine.RoleUser, "short")}}}))

	batch, merged, err := Transcript{Items: items}.Merge(&s, env, Name{Key: "k"}, "legacy")
	require.NoError(t, err)
	apply(batch...)
	assert.Equal(t, Merged{Added: Tally{Messages: 1, Compactions: 1}, Present: Tally{Messages: 1, Other: 1}}, merged)
	var ids []string
	for _, item := range TranscriptOf(&s).Items {
		ids = append(ids, item.ID)
	}
	assert.Equal(t, []string{"a2", "summary", "aside", "b"}, ids)
}
