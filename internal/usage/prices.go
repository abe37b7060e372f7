package usage

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// Price is what a million tokens of each kind cost, in the operator's currency.
type Price struct{ Input, CachedInput, CacheWrite, Output float64 }

// Prices is keyed by the names that clients give models, and by patterns that end in *.
type Prices map[string]Price

// Cost returns what a model's calls come to, or nil if it has no price.
func (prices Prices) Cost(model string, c Count) *float64 {
	price, priced := prices.of(model)
	if !priced {
		return nil
	}
	read, written := orZero(c.CacheRead), orZero(c.CacheWritten)
	millionths := float64(c.Input-read-written)*price.Input + float64(read)*price.CachedInput +
		float64(written)*price.CacheWrite + float64(c.Output)*price.Output
	return new(rounded(millionths / 1e6))
}

// Total adds up the costs of those models that have a price, and counts their calls. It is nil if none has.
func (prices Prices) Total(byModel map[string]Count) (total *float64, calls int64) {
	sum := 0.0
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		if cost := prices.Cost(model, byModel[model]); cost != nil {
			sum += *cost
			total, calls = new(rounded(sum)), calls+byModel[model].Calls
		}
	}
	return total, calls
}

// rounded takes away the noise of binary fractions.
func rounded(amount float64) float64 { return math.Round(amount*1e9) / 1e9 }

// of goes by the model's name, or else by the longest pattern that it matches.
func (prices Prices) of(model string) (price Price, priced bool) {
	if price, priced = prices[model]; priced || model == Other {
		return price, priced
	}
	longest := -1
	for pattern, p := range prices {
		if prefix, isPattern := strings.CutSuffix(pattern, "*"); isPattern && len(prefix) > longest && strings.HasPrefix(model, prefix) {
			price, longest = p, len(prefix)
		}
	}
	return price, longest >= 0
}
