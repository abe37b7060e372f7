package main

import (
	"fmt"
	"math"

	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/replay/explain"
	"github.com/turnpipe/turnpipe/internal/usage"
)

// unknownFigure stands in a table for a figure that was not reported or logged.
const unknownFigure = "?"

func figure[N int | int64](n *N) any {
	if n == nil {
		return unknownFigure
	}
	return *n
}

// money has no currency, since prices have none. It keeps three digits of a small amount.
func money(amount *float64) string {
	switch {
	case amount == nil:
		return unknownFigure
	case *amount <= 0:
		return "0.00"
	}
	return fmt.Sprintf("%.*f", max(2, 2-int(math.Floor(math.Log10(*amount)))), *amount)
}

// sentShare is what was sent to the model, as a part of what clients sent.
func sentShare(c usage.Count) string {
	if c.Sent == nil || c.Client == nil || *c.Client == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(*c.Sent)/float64(*c.Client))
}

func describePrefix(p *explain.Prefix) string {
	switch {
	case p == nil:
		return "-"
	case p.Break == nil:
		return "kept"
	}
	return p.Break.Why
}

// costRows are for a session's state.
func costRows(u *gateway.SessionUsage) [][]any {
	if u == nil || u.Calls == 0 {
		return nil
	}
	row := func(name string, calls int64, text string) []any {
		if calls == 0 {
			text = "unknown"
		} else if calls < u.Calls {
			text += fmt.Sprintf(", in %d of %d calls", calls, u.Calls)
		}
		return []any{name, text}
	}
	cache := fmt.Sprint(figure(u.CacheRead), " tokens read")
	if u.CacheWritten != nil {
		cache += fmt.Sprintf(", %d written", *u.CacheWritten)
	}
	return [][]any{
		row("cache", u.CacheReported, cache),
		row("sent", u.Compared, fmt.Sprintf("%v tokens for the client's %v (%s)", figure(u.Sent), figure(u.Client), sentShare(u.Count))),
		row("cost", u.Priced, money(u.Cost)),
	}
}
