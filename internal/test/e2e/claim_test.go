package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
)

func TestT3_TheHostKeepsKeysForAnEngineThatStoresNothing(t *testing.T) {
	t.Parallel()
	e, keys, answers := newRecorder(), make(chan string, 2), make(chan string, 8)
	e.on("commitTurn", func(ctx context.Context, call recorded, _ any) error {
		key, earlier := call.Params.(engine.CommitTurnParams).AdvancementKey, "unknown"
		if len(keys) > 0 {
			earlier = <-keys
		}
		keys <- key
		for _, key := range []string{key, key, earlier} {
			result, err := call.Runtime.(engine.Claimer).ClaimTurn(ctx, engine.ClaimRequest{AdvancementKey: key})
			if err != nil {
				result.Status = "refused"
			}
			answers <- string(result.Status)
		}
		return nil
	})
	g := serve(t, e)
	g.Session("a").Say("one")
	assert.Equal(t, []string{"committed", "duplicate", "refused"}, []string{<-answers, <-answers, <-answers})
	awaitMaintenance(g.Session("a"))
	g.Restart()
	g.Session("a").Say("two")
	assert.Equal(t, []string{"committed", "duplicate", "duplicate"}, []string{<-answers, <-answers, <-answers})
}
