package handlers

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/turnpipe/turnpipe/events"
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
		return float64(p.Leases())
	})
	return &metrics{
		compactions: with.NewCounter(prometheus.CounterOpts(opts("compactions_total", "Summaries that this gateway has recorded."))),
		backlogAge:  with.NewGaugeVec(opts("backlog_age_seconds", "How long an engine has been owed calls for a session, at most."), []string{"shard"}),
	}
}

func (m *metrics) count(frame events.Frame) {
	for _, e := range frame.Events {
		if _, is := e.Data.(*events.Compacted); is {
			m.compactions.Inc()
		}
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

func (c *chores) See(shard int, heads []projections.Head, endsRound bool) {
	b := &c.backlogs[shard]
	for i := range heads {
		for id := range heads[i].Owed {
			if !c.p.overdue(&heads[i]).Ready(id) {
				b.see(&heads[i], c.p.Now())
			}
		}
	}
	c.p.eraseCauses()
	if endsRound {
		c.p.metrics.backlogAge.WithLabelValues(strconv.Itoa(shard)).Set(b.oldest.Seconds())
		*b = backlog{last: b.this}
	}
}

func (b *backlog) see(head *projections.Head, now time.Time) {
	since, watched := b.last[head.Subject]
	if !watched {
		since = head.Updated
	}
	b.oldest = max(b.oldest, now.Sub(since))
	if b.this == nil {
		b.this = map[string]time.Time{}
	}
	if watched || max(len(b.this), len(b.last)) < maxBacklogWatched {
		b.this[head.Subject] = since
	}
}
