package gateway

import (
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/turnpipe/turnpipe/handlers"
)

// metrics has no label that a client chooses, so its size is bounded.
type metrics struct {
	handler                          http.Handler
	requests, steps, commits, tokens *prometheus.CounterVec
	overhead                         prometheus.Histogram
}

func newMetrics(registry *prometheus.Registry, historyBytes func() int) *metrics {
	liveHeap := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})
	registry.MustRegister(collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Namespace: "pipeline", Name: "resent_history_bytes", Help: "Memory that keeps the histories which clients resend.",
	}, func() float64 { return float64(historyBytes()) })
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Namespace: "pipeline", Name: name, Help: help}, labels)
	}
	return &metrics{
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: counter("http_requests_total", "HTTP requests.", "route", "code"),
		steps:    counter("chat_requests_total", "Chat requests to sessions, by how they ended.", "engine", "outcome"),
		commits:  counter("host_commits_total", "Turns that hosts committed.", "status"),
		tokens:   counter("model_tokens_total", "Tokens that models reported for replies.", "direction"),
		overhead: promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Namespace: "pipeline", Name: "step_overhead_seconds", Help: "Time spent assembling and logging one reply.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 14),
		}),
	}
}

func (m *metrics) serve(w http.ResponseWriter, r *http.Request) error {
	m.handler.ServeHTTP(w, r)
	return nil
}

func (m *metrics) observe(route string, h http.HandlerFunc) http.Handler {
	return promhttp.InstrumentHandlerCounter(m.requests.MustCurryWith(prometheus.Labels{"route": route}), h)
}

func (m *metrics) countStep(a *handlers.Answer, err error) {
	outcome := "command"
	switch {
	case err != nil:
		outcome = "failed"
	case a.Replayed:
		outcome = "replayed"
	case a.StepID != "":
		if outcome = "tool_calls"; a.Committed {
			outcome = "committed"
		}
		m.overhead.Observe((a.Timing.Assemble + a.Timing.Log).Seconds())
		m.tokens.WithLabelValues("input").Add(float64(a.Reply.Usage.Input))
		m.tokens.WithLabelValues("output").Add(float64(a.Reply.Usage.Output))
	}
	m.steps.WithLabelValues(a.Engine, outcome).Inc()
}
