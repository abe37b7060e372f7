package node

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/internal/usage"
)

// maxPrice is far above any in any currency, and keeps sums finite.
const maxPrice = 1e15

func (c *Config) readPrices(prices *yaml.Node) error {
	c.Prices = usage.Prices{}
	return eachMember(prices, "prices", strings.Clone, func(model, members *yaml.Node) (err error) {
		if strings.Contains(strings.TrimSuffix(model.Value, "*"), "*") {
			return fmt.Errorf("line %d: the price of %q: a pattern has one *, at its end", model.Line, model.Value)
		}
		c.Prices[model.Value], err = readPrice(model, members)
		return err
	})
}

// readPrice gives the cache the price of other input, unless it has its own.
func readPrice(model, members *yaml.Node) (usage.Price, error) {
	given := map[string]*float64{"input": nil, "cachedinput": nil, "cachewrite": nil, "output": nil}
	err := eachMember(members, fmt.Sprintf("the price of %q", model.Value), foldKey, func(key, value *yaml.Node) error {
		if _, known := given[foldKey(key.Value)]; !known {
			return fmt.Errorf("line %d: unknown key %q (a price has input, cached-input, cache-write and output)", key.Line, key.Value)
		}
		amount, err := strconv.ParseFloat(value.Value, 64)
		if inRange := amount >= 0 && amount <= maxPrice; err != nil || !inRange {
			return fmt.Errorf("line %d: %s must be the price of a million tokens as a plain number, such as 2.50", key.Line, key.Value)
		}
		given[foldKey(key.Value)] = &amount
		return nil
	})
	if err != nil {
		return usage.Price{}, err
	}
	input, output := given["input"], given["output"]
	if input == nil || output == nil {
		return usage.Price{}, fmt.Errorf("line %d: the price of %q needs both input and output", model.Line, model.Value)
	}
	return usage.Price{Input: *input, CachedInput: *cmp.Or(given["cachedinput"], input), CacheWrite: *cmp.Or(given["cachewrite"], input), Output: *output}, nil
}
