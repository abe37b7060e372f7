package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/internal/test/bareengine"
)

func TestCheckNamesEachFlawOfABareEngine(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	for id, test := range map[string]struct {
		flaw bareengine.Flaw
		want string
	}{
		"undeclared": {bareengine.NoSemantics, `T1 .*\n.*currentTurnFence`},
		"repeating":  {bareengine.CommitNotIdempotent, `T3 .*\n.*"committed" to the second delivery`},
		"oversized":  {bareengine.OverBudget, `.*\n.*returned \d+ tokens for a tokenBudget of \d+`},
		"splitting":  {bareengine.SplitsToolPairs, `C5 .*\n.*split a tool pair`},
		"idle":       {bareengine.CompactDoesNothing, `C3 .*\n.*compact .*nothing`},
	} {
		inBackground(t, func(ctx context.Context) error {
			return bareengine.Serve(ctx, bareengine.Config{URL: p.bus, ID: id, Flaw: test.flaw})
		})
		p.awaitOneWorker(id)
		stdout, stderr, code := p.verb("engines", "check", id)
		assert.Regexp(t, `(?m)^fail\w* +`+test.want, stdout)
		assert.Regexp(t, `^pipeline: `+id+` failed \d+ of \d+ checks\n$`, stderr)
		assert.Equal(t, 1, code, id)
	}
	assert.NotContains(t, p.output.String(), "quarantined")
}

func TestCheckPassesABareEngineAndTheExamples(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	url := p.install("bare")
	inBackground(t, func(ctx context.Context) error { return bareengine.Serve(ctx, bareengine.Config{URL: url, ID: "bare"}) })
	startWorker(t, "window", p.bus)
	startWorker(t, "ledger", p.bus)
	for _, id := range []string{"bare", "window", "ledger"} {
		p.awaitOneWorker(id)
		assert.Regexp(t, `(?m)^pass\w* +T3 `, p.ok("engines", "check", id))
	}
	assert.Empty(t, p.List("/api/v1/sessions"))
}
