package whatif_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/legacy"
)

func TestThreadsRerunTheSameEvenWhenForgotten(t *testing.T) {
	t.Parallel()
	g, s := start(t, 4000, tn.Options{Model: testmodel.Config{API: "responses"}, Flags: []string{"--upstream-api=responses"}})
	converse(s, 8)
	call := s.Say("look again").Get("choices.0.message.tool_calls.0.id").Str
	g.Model.Forget()
	s.Chat(tn.Result(call, "page")).OK()
	require.Len(t, g.Model.Rejected(), 1)
	requireSame(t, s, rerun(t, export(s), legacy.Engine{}, 0))
}
