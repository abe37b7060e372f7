package turn

import (
	"cmp"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// These are for a model whose own cap is not known.
const (
	// defaultOutputCap is for one that has refused a request with no cap, or with a higher one.
	defaultOutputCap = 8192
	// requiredOutputCap is for an API that demands a cap. Thinking counts against it, so it is the
	// most that all such models allow, but for the oldest. Those name theirs when they refuse.
	requiredOutputCap = 32_000
)

// outputCap returns the cap on the reply to a prompt of that many of the model's
// tokens, or 0 to leave the request as it is. Asked is the caller's cap, or 0.
func (l Limits) outputCap(asked, promptTokens int) int {
	limit := l.allowed(asked)
	switch {
	case asked != 0:
	case l.NeedsOutputCap:
		limit = cmp.Or(l.MaxOutput, defaultOutputCap)
	case l.Target.renderer().NeedsOutputCap:
		limit = cmp.Or(l.MaxOutput, requiredOutputCap)
	}
	if left := l.Window - promptTokens; 0 < left && left < limit {
		limit = left - left/16
	}
	if limit == asked {
		return 0
	}
	return limit
}

// allowed lowers a cap to the model's own.
func (l Limits) allowed(asked int) int { return min(asked, cmp.Or(l.MaxOutput, asked)) }

// capOutput gives the prompt its [Limits.outputCap].
func (l Limits) capOutput(p *wire.Prompt, req *wire.Request, promptTokens int) {
	p.MaxOutput = l.outputCap(req.MaxOutput, promptTokens)
	if p.MaxOutput != 0 {
		p.Fields = req.API.WithOutputCap(p.Fields)
	}
}
