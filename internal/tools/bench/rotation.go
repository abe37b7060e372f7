package bench

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// largeResult is a file that an agent reads.
	largeResult  = 20_000
	sessionBytes = 4_000_000
)

// Rotation describes a gateway with default settings that serves many long sessions of agents in turn.
type Rotation struct {
	Sessions int `json:"sessions"`
	// ContentBytes is the mean of all that was said in a session, and ContextBytes of what it last sent.
	ContentBytes int `json:"contentBytes"`
	ContextBytes int `json:"contextBytes"`
	// StepCPUMs is the processor time of a step that follows one in every other session,
	// and WarmCPUMs of one that follows its own session's.
	StepCPUMs float64 `json:"stepCpuMs"`
	WarmCPUMs float64 `json:"warmCpuMs"`
	Usage
}

func (r *run) rotation(ctx context.Context) error {
	const rounds = 3
	agents, err := r.longAgents(ctx, r.sized(200))
	if err != nil {
		return err
	}
	g, err := r.gateway(ctx, "legacy", messagesBackend...)
	if err != nil {
		return err
	}
	round := func() error {
		for _, a := range agents {
			a.url, a.resultBytes, a.compacts = g.url, smallResult, false
			if _, err := a.turn(ctx); err != nil {
				return err
			}
		}
		return nil
	}
	if err := round(); err != nil { // the first since the start
		return err
	}
	began := used(g)
	for range rounds {
		if err := round(); err != nil {
			return err
		}
	}
	rotating := used(g) - began

	var warm time.Duration
	result := &Rotation{Sessions: len(agents)}
	for _, a := range agents {
		if _, err := a.turn(ctx); err != nil {
			return err
		}
		began := used(g)
		if _, err := takeTurns(ctx, a, rounds); err != nil {
			return err
		}
		warm += used(g) - began
		result.ContentBytes += a.content / len(agents)
		result.ContextBytes += len(a.history) / len(agents)
	}
	steps := time.Duration(rounds * len(agents))
	result.StepCPUMs, result.WarmCPUMs = millis(rotating/steps), millis(warm/steps)
	result.Usage, err = g.usage(ctx)
	r.report.Rotation = result
	return err
}

// longAgents writes their sessions step by step, unsynced to save time. Each agent compacts
// by itself on the way, and ends with a context that is nearly full.
func (r *run) longAgents(ctx context.Context, n int) ([]*agent, error) {
	g, err := r.gateway(ctx, "legacy", slices.Concat(unsynced, messagesBackend)...)
	if err != nil {
		return nil, err
	}
	defer g.stop()
	agents, next := make([]*agent, n), atomic.Int64{}
	return agents, together(ctx, n, 4, func(ctx context.Context) error {
		a := newAgent(g.url, 0, largeResult)
		a.compacts = true
		agents[next.Add(1)-1] = a
		for a.content < r.shrunk(sessionBytes) || len(a.history) < r.shrunk(contextBytes*9/10) {
			if _, err := a.turn(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}
