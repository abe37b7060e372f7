package usage

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// The first tenants that a process sees, and the first models of each, have labels of their
// own. The rest are [Other], so one tenant's many models take no label from another.
const (
	maxTenantLabels = 100
	maxModelLabels  = 20
	maxLabelBytes   = 128
)

type metrics struct {
	calls, tokens, refusals *prometheus.CounterVec

	mu sync.Mutex
	// labelled holds the models of each tenant.
	labelled map[string]map[string]bool
}

func newMetrics(registry prometheus.Registerer) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Namespace: "pipeline", Name: name, Help: help}, labels)
	}
	return &metrics{
		calls:    counter("usage_calls_total", "Calls that models answered.", "tenant", "model"),
		tokens:   counter("usage_tokens_total", "Tokens of those calls.", "tenant", "model", "direction"),
		refusals: counter("usage_refusals_total", "Requests that were refused for a tenant's limit.", "tenant", "limit"),
		labelled: map[string]map[string]bool{},
	}
}

func (m *metrics) count(row Row) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tenant := m.tenantLabel(row.Tenant)
	model := m.modelLabel(tenant, row.Model)
	m.calls.WithLabelValues(tenant, model).Add(float64(row.Calls))
	m.tokens.WithLabelValues(tenant, model, "input").Add(float64(row.Input))
	m.tokens.WithLabelValues(tenant, model, "output").Add(float64(row.Output))
}

func (m *metrics) countRefusal(tenant, limit string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusals.WithLabelValues(m.tenantLabel(tenant), limit).Inc()
}

func (m *metrics) tenantLabel(tenant string) string {
	if m.labelled[tenant] == nil && len(m.labelled) >= maxTenantLabels {
		tenant = Other
	}
	if m.labelled[tenant] == nil {
		m.labelled[tenant] = map[string]bool{}
	}
	return tenant
}

func (m *metrics) modelLabel(tenant, model string) string {
	model = strings.Clone(strings.ToValidUTF8(model[:min(len(model), maxLabelBytes)], "\uFFFD"))
	models := m.labelled[tenant]
	if !models[model] && len(models) >= maxModelLabels {
		return Other
	}
	models[model] = true
	return model
}
