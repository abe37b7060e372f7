package backend

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/turnpipe/turnpipe/internal/wire"
)

func TestOfflineModel(t *testing.T) {
	c, err := New(Config{})
	require.NoError(t, err)
	assert.Equal(t, "built-in offline model", c.Name())

	ask := func(stream bool, system, content string) string {
		body := fmt.Sprintf(`{"model":"any","stream":%t,"messages":[{"role":"system","content":%q},{"role":"user","content":%s}]}`, stream, system, content)
		reply, err := c.Complete(t.Context(), wire.Call{Body: []byte(body)})
		require.NoError(t, err)
		assert.Zero(t, reply.Usage.Input)
		return reply.Message.Text()
	}
	for _, stream := range []bool{false, true} {
		assert.Regexp(t, `built-in offline model.*2 messages.*"hello there".*--upstream`,
			ask(stream, "Be brief", `[{"type":"text","text":"hello\nthere"}]`))
	}
	input := `<earlier-summary>` + digestLabel + ` Ann likes tea</earlier-summary><conversation><message role="user">Book a train</message>` +
		`<message role="assistant">` + strings.Repeat("done ", 200) + `</message></conversation>`
	assert.Equal(t, digestLabel+"\nAnn likes tea\n- Book a train", ask(false, summaryInstruction+".", quote(input)))

	assert.Equal(t, 400, failure(t, c).Status)
	w, err := forward(t, c, modelsPath)
	require.NoError(t, err)
	assert.Equal(t, `["offline"]`, gjson.Get(w.Body.String(), "data.#.id").Raw)
}

func TestDigestIsShortAndNeverBlank(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"<earlier-summary>", "</earlier-summary>", "<conversation>", `<message role="user">`, "</message>", strings.Repeat("語 ", 200),
	}))
	rapid.Check(t, func(t *rapid.T) {
		input := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		got := digest(input)
		require.True(t, strings.HasPrefix(got, digestLabel) && utf8.ValidString(got))
		require.LessOrEqual(t, len(got), max(len(digestLabel), min(len(input)/4, maxDigestBytes)))
	})
}
