package importer

import (
	"strings"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// merge applies a file to s as a gateway would, and returns how many events that took.
func merge(t *testing.T, s *projections.Session, f *File) (int, error) {
	env := turn.Env{Now: time.Now, NewID: func() string { return ulid.Make().String() }}
	name := turn.Name{Key: "k"}
	batch, merged, err := f.Merge(s, env, name, "legacy")
	if err != nil || len(batch) == 0 {
		require.Zero(t, merged.Added)
		return 0, err
	}
	record, err := s.NextFrame(batch).Encode(name.Subject())
	require.NoError(t, err)
	require.NoError(t, s.Apply(record))
	return len(batch), nil
}

// FuzzImport holds every file that is accepted to this: it folds, a second run adds
// nothing, its export gives the same session, and no other file can damage that session.
func FuzzImport(f *testing.F) {
	tree := sample(f, "tree.jsonl")
	for _, name := range samples {
		f.Add(sample(f, name), sample(f, name)[:300])
	}
	f.Add(page(document(tree, "u2")), document(tree, "a4"))
	f.Add(transcript("message a -", "message b a", `reset r b "firstKeptEntryId":"b"`), transcript("message r -", `compaction a r "summary":""`))
	f.Fuzz(func(t *testing.T, text, other string) {
		file, err := read(text, "")
		if err != nil {
			return
		}
		var s, again projections.Session
		_, err = merge(t, &s, file)
		require.NoError(t, err)
		written, err := merge(t, &s, file)
		require.NoError(t, err)
		require.Zero(t, written)

		var export strings.Builder
		require.NoError(t, WriteOpenClaw(&export, turn.TranscriptOf(&s), s.ID, s.Created))
		exported, err := readWithin(export.String(), Options{MaxDepth: 1000})
		require.NoError(t, err, export.String())
		_, err = merge(t, &again, exported)
		require.NoError(t, err)
		require.Equal(t, projections.Entries(s.Path), projections.Entries(again.Path))
		require.Equal(t, s.Compactions, again.Compactions)
		require.Len(t, again.Context, len(s.Context))

		if file, err := read(other, ""); err == nil {
			_, _ = merge(t, &s, file) // it may be refused
		}
	})
}
