package backend

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

func TestLinesMayEndInCROrLFOrBoth(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	stream := ": hello\n\nevent: a\ndata: {\"b\":\ndata: 1}\n\ndata: \"" + long + "\"\n\n"
	for _, end := range []string{"\n", "\r", "\r\n"} {
		for _, pace := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
			lines := &lineReader{Reader: bufio.NewReader(pace(strings.NewReader(strings.ReplaceAll(stream, "\n", end))))}
			for _, want := range []wire.Event{{Name: "a", Data: `{"b":1}`, IsJSON: true}, {Data: `"` + long + `"`, IsJSON: true}} {
				got, err := nextEvent(lines)
				require.NoError(t, err)
				assert.Equal(t, want, got, "%q", end)
			}
			_, err := nextEvent(lines)
			assert.ErrorIs(t, err, io.EOF)
		}
		assert.Equal(t, "no", parseError(400, []byte("event: error"+end+`data: {"error":{"message":"no"}}`+end+end+": bye")).Message)
	}
}

func TestALineThatEndsInCRIsNotHeldForTheNextByte(t *testing.T) {
	const stream = lastChunk + "\r\rdata: [DONE]\r"
	c := serve(t, Config{}, stall(stream))
	reply, err := c.Complete(t.Context(), wire.Call{})
	require.NoError(t, err)
	assert.Equal(t, ".", reply.Message.Text())

	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _ = c.Forward(w, r, chatPath, "", nil) }))
	defer front.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, front.URL, nil)
	require.NoError(t, err)
	response, err := front.Client().Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	relayed := make([]byte, len(stream))
	_, err = io.ReadFull(response.Body, relayed)
	require.NoError(t, err)
	assert.Equal(t, stream, string(relayed))
}
