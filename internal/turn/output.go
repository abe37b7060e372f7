package turn

import (
	"cmp"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// defaultOutputCap is for a model that needs a cap on its reply, and has none configured.
const defaultOutputCap = 8192

// outputCap returns the cap on the reply to a prompt of that many of the model's
// tokens, or 0 to leave the request as it is. Asked is the caller's cap, or 0.
func (l Limits) outputCap(asked, promptTokens int) int {
	limit := l.allowed(asked)
	if asked == 0 && (l.NeedsOutputCap || l.Target.renderer().NeedsOutputCap) {
		limit = cmp.Or(l.MaxOutput, defaultOutputCap)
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
