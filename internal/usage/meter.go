package usage

import (
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// AnyTenant names the limits of each tenant that has none of its own.
const AnyTenant = "*"

// Limits bound one tenant's use of one gateway. Zero means no limit.
type Limits struct {
	RequestsPerMinute, TokensPerMinute, TokensPerDay int
}

// ExceededError refuses a request for a tenant's limit.
type ExceededError struct {
	// Setting names the limit, and Wait is how long it will go on refusing.
	Setting string
	Limit   int
	Wait    time.Duration
}

func (e *ExceededError) Error() string {
	return fmt.Sprintf("this tenant has reached its limit of %d %s: try again in %s", e.Limit, e.Setting, e.Wait)
}

// Meter counts calls in a ledger and in metrics, and admits requests by what it has counted.
type Meter struct {
	*Ledger
	metrics *metrics

	mu     sync.Mutex
	limits map[string]Limits
	prices Prices
	paces  map[string]*pace
}

// NewMeter returns a meter with no limits.
func NewMeter(ledger *Ledger, registry prometheus.Registerer) *Meter {
	return &Meter{Ledger: ledger, metrics: newMetrics(registry), paces: map[string]*pace{}}
}

// SetLimits replaces the limits, which are by tenant. What has been used still counts.
func (m *Meter) SetLimits(limits map[string]Limits) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.limits = limits
}

// SetPrices replaces the prices, for earlier calls too.
func (m *Meter) SetPrices(prices Prices) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prices = prices
}

// Prices returns those in force, which the caller must not change.
func (m *Meter) Prices() Prices {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.prices
}

// Record counts a tenant's call to a model. One that the host has not measured went as its client sent it.
func (m *Meter) Record(tenant, model string, count Count) {
	if count.Sent == nil {
		count.Sent, count.Client = new(count.Input), new(count.Input)
	}
	row, now := Row{tenant, model, count}, time.Now()
	m.Add(row, now)
	m.metrics.count(row)
	m.mu.Lock()
	defer m.mu.Unlock()
	if limits := m.limitsOf(tenant); limits.TokensPerMinute > 0 {
		m.paceOf(tenant, limits, now).tokens += float64(count.Input + count.Output)
	}
}

// Admit counts a request that may call a model, unless it refuses it. What a request will
// use is not known before it ends, so a limit on tokens refuses those after the one that passes it.
func (m *Meter) Admit(tenant string) *ExceededError {
	m.mu.Lock()
	defer m.mu.Unlock()
	limits, now := m.limitsOf(tenant), time.Now()
	if limits == (Limits{}) {
		return nil
	}
	var longest *ExceededError
	refuse := func(setting string, limit int, wait time.Duration) {
		if limit > 0 && wait > 0 && (longest == nil || wait > longest.Wait) {
			longest = &ExceededError{setting, limit, (wait + time.Second - 1).Truncate(time.Second)}
		}
	}
	used := m.paceOf(tenant, limits, now)
	refuse("requests-per-minute", limits.RequestsPerMinute, untilRoom(used.requests, limits.RequestsPerMinute))
	refuse("tokens-per-minute", limits.TokensPerMinute, untilRoom(used.tokens, limits.TokensPerMinute))
	if m.TokensToday(tenant, now) >= int64(limits.TokensPerDay) {
		const day = 24 * time.Hour
		refuse("tokens-per-day", limits.TokensPerDay, now.Truncate(day).Add(day).Sub(now))
	}
	if longest != nil {
		m.metrics.countRefusal(tenant, longest.Setting)
	} else if limits.RequestsPerMinute > 0 {
		used.requests++
	}
	return longest
}

func (m *Meter) limitsOf(tenant string) Limits {
	if own, has := m.limits[tenant]; has {
		return own
	}
	return m.limits[AnyTenant]
}

// pace is what a tenant has used of its limits for a minute, as of a time. Each amount drains
// evenly, by its limit in a minute.
type pace struct {
	requests, tokens float64
	at               time.Time
}

func (m *Meter) paceOf(tenant string, limits Limits, now time.Time) *pace {
	if m.paces[tenant] == nil {
		m.paces[tenant] = &pace{at: now}
	}
	p := m.paces[tenant]
	minutes := now.Sub(p.at).Minutes()
	p.requests = max(0, p.requests-minutes*float64(limits.RequestsPerMinute))
	p.tokens = max(0, p.tokens-minutes*float64(limits.TokensPerMinute))
	p.at = now
	return p
}

// untilRoom returns how long an amount has to drain before one more fits within its limit.
func untilRoom(used float64, perMinute int) time.Duration {
	const longestMinutes = 365 * 24 * 60
	minutes := (used + 1 - float64(perMinute)) / float64(max(perMinute, 1))
	return time.Duration(min(minutes, longestMinutes) * float64(time.Minute)).Truncate(time.Millisecond)
}
