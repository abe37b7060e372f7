package archive

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
)

func TestASearchFindsCompressedTextUntilItIsErased(t *testing.T) {
	s := serve(t, t.TempDir())
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, 1<<20)
	for i := range text {
		text[i] = "abcdefgh "[random.IntN(9)]
	}
	subject := events.Subject("", "a")
	frame, body := text[:5000], text[5000:]
	seq, err := s.log.Append(t.Context(), events.Record{Subject: subject, Data: frame, Body: body}, 0)
	require.NoError(t, err)
	phrases := map[string]string{"PIPELINE_LOG": string(frame[100:140]), "OBJ_PIPELINE_BODIES": string(body[len(body)-40:])}
	for stream, phrase := range phrases {
		path, content := s.block(stream)
		require.NotContains(t, string(content), phrase)
		found, err := Search(s.Folder, phrase)
		require.NoError(t, err)
		assert.Equal(t, []string{path}, found)
	}

	_, err = s.log.Replace(t.Context(), events.Record{Subject: subject, Data: []byte("gone")}, seq)
	require.NoError(t, err)
	passes(t, &Eraser{Disk: s.Disk}, 3)
	found, err := Search(s.Folder, phrases["PIPELINE_LOG"], phrases["OBJ_PIPELINE_BODIES"])
	require.NoError(t, err)
	assert.Empty(t, found)
}
