package bench

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	busySessions = 64
	openStreams  = 1000
)

// together does job n times, with at most limit running at once, and stops at an error.
func together(ctx context.Context, n, limit int, job func(context.Context) error) error {
	group, jobCtx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := 0; i < n && jobCtx.Err() == nil; i++ {
		group.Go(func() error { return job(jobCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// Throughput is in turns a second, over sessions that each grow from 0 to 40 messages.
type Throughput struct {
	Sessions int     `json:"sessions"`
	Gateway  float64 `json:"gateway"`
	Floor    float64 `json:"floor"`
}

func (r *run) throughput(ctx context.Context) error {
	const turns = 20
	g, floor, err := r.pair(ctx, "legacy")
	if err != nil {
		return err
	}
	rounds := r.sized(5)
	var spent [2]time.Duration
	for round := -1; round < rounds; round++ { // the first only warms up
		for side, server := range []*child{g, floor} {
			began := time.Now()
			err := together(ctx, busySessions, busySessions, func(ctx context.Context) error {
				_, err := takeTurns(ctx, newConversation(style{whole: server == floor}, 0, server.url), r.sized(turns))
				return err
			})
			if err != nil {
				return err
			}
			if round >= 0 {
				spent[side] += time.Since(began)
			}
			time.Sleep(time.Duration(r.sized(300)) * time.Millisecond) // for the projections' flush
		}
	}
	total := float64(rounds * busySessions * r.sized(turns))
	t := &Throughput{busySessions, total / spent[0].Seconds(), total / spent[1].Seconds()}
	r.report.Throughput, r.report.ThroughputRatio = t, t.Gateway/t.Floor
	return nil
}

// Streams describes a gateway at the moment when that many streams had all begun and none had ended.
type Streams struct {
	Open int `json:"open"`
	// OpenedMs is how long it took to get there.
	OpenedMs float64 `json:"openedMs"`
	Usage
}

func (r *run) streams(ctx context.Context) error {
	g, err := r.gateway(ctx, "legacy")
	if err != nil {
		return err
	}
	gate, began, result := make(chan struct{}), time.Now(), &Streams{Open: r.sized(openStreams)}
	r.model.gate.Store(&gate)
	defer r.model.gate.Store(nil)
	var open atomic.Int64
	r.report.Streams = result
	return together(ctx, result.Open, result.Open, func(ctx context.Context) (observed error) {
		talk := newConversation(style{stream: true}, 0, g.url)
		talk.opened = func() {
			if open.Add(1) == int64(result.Open) {
				result.OpenedMs = millis(time.Since(began))
				result.Usage, observed = g.usage(ctx)
				close(gate)
			}
		}
		if _, err := talk.turn(ctx); err != nil {
			return err
		}
		return observed
	})
}

// Sample is a gateway at one moment of the soak.
type Sample struct {
	Seconds int   `json:"seconds"`
	Turns   int64 `json:"turns"`
	Usage
}

// soak keeps eight clients busy for ten minutes, in sessions of 100 turns of which half
// are streamed. The cache is small so that it fills early, and what grows after that shows.
func (r *run) soak(ctx context.Context) error {
	const clients, turns, samples = 8, 100, 10
	g, err := r.gateway(ctx, "legacy", "--cache-bytes", "16MiB")
	if err != nil {
		return err
	}
	var done atomic.Int64
	var over atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	for i := range clients {
		group.Go(func() error {
			for !over.Load() {
				talk := newConversation(style{stream: i%2 == 0}, 0, g.url)
				for ; talk.length < 2*turns && !over.Load(); done.Add(1) {
					if _, err := talk.turn(ctx); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer over.Store(true)
		for began := time.Now(); len(r.report.Soak) < samples; {
			if err := work.Sleep(ctx, time.Duration(r.sized(60_000))*time.Millisecond); err != nil {
				return err
			}
			usage, err := g.usage(ctx)
			if err != nil {
				return err
			}
			r.report.Soak = append(r.report.Soak, Sample{int(time.Since(began).Seconds()), done.Load(), usage})
		}
		return nil
	})
	return group.Wait()
}
