package handlers

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/turnpipe/turnpipe/projections"
)

type metrics struct {
	compactions prometheus.Counter
	backlogAge  *prometheus.GaugeVec
}

func newMetrics(p *Pipeline) *metrics {
	with := promauto.With(p.cfg.Metrics)
	opts := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Namespace: "pipeline", Name: name, Help: help}
	}
	with.NewGaugeFunc(opts("leases", "Leases that this gateway holds."), func() float64 {
		return float64(len(p.leases.matching(func(*lease) bool { return true })))
	})
	return &metrics{
		compactions: with.NewCounter(prometheus.CounterOpts(opts("compactions_total", "Summaries that this gateway has recorded."))),
		backlogAge:  with.NewGaugeVec(opts("backlog_age_seconds", "How long an engine has been owed calls for a session, at most."), []string{"shard"}),
	}
}

// maxBacklogWatched bounds the sessions whose backlog is timed. It keeps the oldest.
const maxBacklogWatched = 1 << 16

// backlog times the calls that are owed to engines which cannot take them, from when the
// sweeper first saw each session so. An engine that can is only ever a moment behind.
type backlog struct {
	last, this map[string]time.Time
	oldest     time.Duration
}

func (b *backlog) see(p *Pipeline, head *projections.Head) {
	for id := range head.Owed {
		if _, ready := p.cfg.Engines.Ready(id); ready {
			continue
		}
		since, watched := b.last[head.Subject]
		if !watched {
			since = head.Updated
		}
		if b.oldest = max(b.oldest, time.Since(since)); watched || len(b.this) < maxBacklogWatched && len(b.last) < maxBacklogWatched {
			b.this[head.Subject] = since
		}
	}
}

// endRound returns the age of the oldest backlog that the round has seen.
func (b *backlog) endRound() time.Duration {
	oldest := b.oldest
	*b = backlog{last: b.this, this: map[string]time.Time{}}
	return oldest
}
