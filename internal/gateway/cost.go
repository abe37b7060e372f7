package gateway

import (
	"github.com/turnpipe/turnpipe/internal/usage"
	"github.com/turnpipe/turnpipe/projections"
)

// SessionUsage adds up a session's answered calls. A figure covers the calls that have it, and is absent if none has.
type SessionUsage struct {
	usage.Count
	Cost *float64 `json:"cost,omitempty"`
	// Priced counts the calls in Cost, and Compared those in Sent and Client.
	Priced   int64 `json:"pricedCalls"`
	Compared int64 `json:"comparedCalls"`
}

func describeUsage(state *projections.Session, prices usage.Prices) *SessionUsage {
	var sum SessionUsage
	priced := map[string]usage.Count{}
	for i := range state.Prompts {
		p := &state.Prompts[i]
		if !p.Replied {
			continue
		}
		count := usage.Reported(p.Usage)
		if p.ClientTokens != nil {
			count = count.Comparing(p.Plan.Tokens.Total(), *p.ClientTokens)
			sum.Compared++
		}
		if canBePriced(p) {
			priced[p.Plan.Model] = priced[p.Plan.Model].Plus(count)
		}
		sum.Count = sum.Plus(count)
	}
	sum.Cost, sum.Priced = prices.Total(priced)
	return &sum
}

// canBePriced is false without a usage, and in format 1, which does not say how much of one was cached.
func canBePriced(p *projections.Prompt) bool {
	return p.Usage.Input+p.Usage.Output > 0 && !p.Plan.IsFormat1()
}

func costOf(p *projections.Prompt, prices usage.Prices) *float64 {
	if !canBePriced(p) {
		return nil
	}
	return prices.Cost(p.Plan.Model, usage.Reported(p.Usage))
}
