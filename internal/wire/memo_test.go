package wire_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testclient"
	"github.com/turnpipe/turnpipe/internal/wire"
)

func promptOf(req *wire.Request) wire.Prompt {
	p := wire.Prompt{API: req.API, Fields: req.Fields, System: req.System, Tools: req.Tools}
	instructions := req.Instructions
	for i, m := range req.Messages {
		for ; len(instructions) > 0 && instructions[0].Index < req.Indexes[i]; instructions = instructions[1:] {
			p.Messages = append(p.Messages, &engine.Entry{Message: instructions[0].Message})
		}
		p.Messages = append(p.Messages, &engine.Entry{Message: m})
	}
	return p
}

func TestAMemoChangesNoBody(t *testing.T) {
	t.Parallel()
	names := []string{"openai/1", "anthropic/2", "responses/2"}
	for own, api := range testclient.APIs {
		for seed := range uint64(70) {
			random := rand.New(rand.NewPCG(seed, 0))
			client, name := testclient.New(api, random), names[own]
			var memo, seriesMemo wire.Memo
			var series wire.Series
			var earlier []*engine.Entry
			var earlierBody string
			var addition string
			editedFrom, largest := random.IntN(2)*random.IntN(8), 0
			for range 30 {
				body, err := engine.ParseJSON(client.Next())
				require.NoError(t, err)
				req, problem := api.Parse(body, 999)
				if problem != nil {
					continue
				}
				switch random.IntN(40) {
				case 0:
					editedFrom = random.IntN(len(req.Messages))
				case 1:
					addition = fmt.Sprint("remember ", len(body))
				case 2:
					name = names[random.IntN(len(names))]
				}
				renderer, err := wire.RendererNamed(name)
				require.NoError(t, err)
				p := promptOf(req)
				p.Addition, p.EditedFrom = addition, editedFrom
				want, _ := renderer.Render(p)
				p.Memo = &memo
				got, _ := renderer.Render(p)
				require.Equal(t, string(want), string(got), "%s, seed %d", name, seed)
				p.Memo = &wire.Memo{}
				renderer.Render(p)
				require.Equal(t, p.Memo.Prefix, memo.Prefix)
				clear(got) // the memo has its own
				// In a log, the messages that a prompt repeats are the same entries.
				for i := 0; i < min(len(earlier), len(p.Messages)) && earlier[i].Equal(p.Messages[i].Message); i++ {
					p.Messages[i] = earlier[i]
				}
				earlier, p.Memo, p.Series = p.Messages, &seriesMemo, &series
				got, _ = renderer.Render(p)
				require.Equal(t, string(want), string(got), "%s in a series, seed %d", name, seed)
				if unchanged, isOwn := series.Unchanged(got); isOwn {
					require.Equal(t, earlierBody[:unchanged], string(got[:unchanged]))
					earlierBody = string(got)
				}
				largest = max(largest, memo.Bytes())
			}
			require.True(t, largest > 0 || name != names[own], "seed %d", seed)
		}
	}
}
