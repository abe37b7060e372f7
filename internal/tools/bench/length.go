package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/internal/work"
)

// Length has the processor time of what could grow with a session's log. Each job is the
// first after a restart, and its figure is the median of five.
type Length struct {
	Messages    int     `json:"messages"`
	TurnCPUMs   float64 `json:"turnCpuMs"`
	PromptCPUMs float64 `json:"promptCpuMs"`
	ForkCPUMs   float64 `json:"forkCpuMs"`
	// ReplayMs is how long `pipeline replay` takes over the session's export.
	ReplayMs    float64 `json:"replayMs"`
	ReplayCPUMs float64 `json:"replayCpuMs"`
}

func (r *run) length(ctx context.Context) error {
	for _, messages := range []int{2000, 20_000} {
		l, err := r.atLength(ctx, fmt.Sprint(messages), r.sized(messages))
		if err != nil {
			return err
		}
		r.report.Length = append(r.report.Length, l)
	}
	return nil
}

// atLength writes a session turn by turn, with the compactions that the defaults bring, and measures it.
func (r *run) atLength(ctx context.Context, data string, messages int) (l Length, err error) {
	g, err := r.gateway(ctx, data, unsynced...)
	if err != nil {
		return l, err
	}
	talk := newConversation(style{reshaped: true}, 0, g.url)
	if _, err := takeTurns(ctx, talk, max(1, messages/2)); err != nil {
		return l, err
	}
	l.Messages = talk.length
	session := "/api/v1/sessions/" + talk.key
	export, err := g.ask(ctx, http.MethodGet, session+"/export", "")
	if err != nil {
		return l, err
	}
	g.stop()
	if l.ReplayMs, l.ReplayCPUMs, err = r.replay(ctx, export); err != nil {
		return l, err
	}
	l.TurnCPUMs, err = r.afterRestarts(ctx, data, func(g *child) error {
		talk.urls = []string{g.url}
		_, err := talk.turn(ctx)
		return err
	})
	if err != nil {
		return l, err
	}
	l.PromptCPUMs, err = r.afterRestarts(ctx, data, func(g *child) error {
		_, err := r.verb(ctx, "prompt", talk.key, "--server", g.url)
		return err
	})
	if err != nil {
		return l, err
	}
	l.ForkCPUMs, err = r.afterRestarts(ctx, data, func(g *child) error {
		_, err := r.verb(ctx, "sessions", "fork", talk.key, "--server", g.url)
		return err
	})
	return l, err
}

// afterRestarts returns what a start and a job cost a gateway, beyond what one with no sessions uses in
// as long. So it includes any loading that the start does ahead of the job, and the work that the job leaves behind.
func (r *run) afterRestarts(ctx context.Context, data string, job func(*child) error) (cpuMs float64, _ error) {
	empty, err := r.medianRun(ctx, "empty", func(*child) error { return nil })
	if err != nil {
		return 0, err
	}
	cost, err := r.medianRun(ctx, data, job)
	return millis(max(cost-empty, 0)), err
}

// medianRun returns the processor time of a gateway that starts, does one job and falls quiet.
func (r *run) medianRun(ctx context.Context, data string, job func(*child) error) (time.Duration, error) {
	costs, quiet := make([]time.Duration, r.shrunk(5)), time.Duration(r.shrunk(400))*time.Millisecond
	for i := range costs {
		g, err := r.gateway(ctx, data)
		if err != nil {
			return 0, err
		}
		if err := errors.Join(work.Sleep(ctx, quiet), job(g), work.Sleep(ctx, quiet)); err != nil {
			return 0, err
		}
		costs[i] = used(g)
		g.stop()
	}
	slices.Sort(costs)
	return costs[len(costs)/2], nil
}

func (r *run) replay(ctx context.Context, export []byte) (ms, cpuMs float64, _ error) {
	file := filepath.Join(r.Dir, "export.jsonl")
	if err := os.WriteFile(file, export, 0o600); err != nil {
		return 0, 0, err
	}
	began := time.Now()
	ended, err := r.verb(ctx, "replay", file)
	if err != nil {
		return 0, 0, err
	}
	return millis(time.Since(began)), millis(ended.UserTime() + ended.SystemTime()), nil
}
