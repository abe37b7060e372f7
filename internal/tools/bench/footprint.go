package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"time"

	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/work"
)

// Start is how long a process took to be ready, and what it held when it had been idle for 3 s.
type Start struct {
	ReadyMs float64 `json:"readyMs"`
	Usage
}

func (r *run) timeStart(ctx context.Context) (g *child, start Start, err error) {
	if g, err = r.gateway(ctx, "legacy"); err != nil {
		return nil, start, err
	}
	start.ReadyMs = millis(time.Since(g.started))
	if err = work.Sleep(ctx, time.Duration(r.sized(3000))*time.Millisecond); err == nil {
		start.Usage, err = g.usage(ctx)
	}
	return g, start, err
}

func (r *run) emptyStart(ctx context.Context) error {
	_, start, err := r.timeStart(ctx)
	r.report.Empty = &start
	return err
}

// Storage is what a turn adds to the log, as the mean of the ten that end at Turn.
type Storage struct {
	Turn         int     `json:"turn"`
	ContentBytes int     `json:"contentBytes"`
	LogBytes     float64 `json:"logBytes"`
	// MeanLogBytes is over all the turns so far, compactions included.
	MeanLogBytes float64 `json:"meanLogBytes"`
}

func (r *run) storage(ctx context.Context) error {
	const window = 10
	g, err := r.gateway(ctx, "legacy")
	if err != nil {
		return err
	}
	talk := newConversation(style{reshaped: true}, 0, g.url)
	sizeAt := func(turn int) (uint64, error) {
		if _, err := takeTurns(ctx, talk, turn-talk.length/2); err != nil {
			return 0, err
		}
		return g.logBytes(ctx)
	}
	for _, turn := range []int{window, max(2*window, r.sized(10_000))} {
		before, err := sizeAt(turn - window)
		if err != nil {
			return err
		}
		after, err := sizeAt(turn)
		if err != nil {
			return err
		}
		r.report.Storage = append(r.report.Storage, Storage{turn, 2 * messageBytes, float64(after-before) / window, float64(after) / float64(turn)})
	}
	return nil
}

// Scale describes a gateway that is restarted on a large log.
type Scale struct {
	Sessions int `json:"sessions"`
	// Events is the count in one of the short sessions, times their number.
	Events int `json:"events"`
	// Filled is the process that wrote the log, at its end.
	Filled Usage `json:"filled"`
	Start
	// Cold is the first turn since the restart in each of 10 sessions of 1,000 messages.
	Cold                   Spread  `json:"cold"`
	RebuiltEventsPerSecond float64 `json:"rebuiltEventsPerSecond"`
	Rebuilt                Usage   `json:"rebuilt"`
}

func (r *run) scale(ctx context.Context) (err error) {
	s := &Scale{Sessions: r.sized(100_000)}
	r.report.Scale = s
	long, err := r.fill(ctx, s)
	if err != nil {
		return err
	}
	var g *child
	if g, s.Start, err = r.timeStart(ctx); err != nil {
		return err
	}
	times := make([]time.Duration, len(long))
	for i, talk := range long {
		talk.urls = []string{g.url}
		if times[i], err = talk.turn(ctx); err != nil {
			return err
		}
	}
	s.Cold = spreadOf(times)
	began := time.Now()
	if err := g.rebuild(ctx); err != nil {
		return err
	}
	s.RebuiltEventsPerSecond = float64(s.Events) / time.Since(began).Seconds()
	s.Rebuilt, err = g.usage(ctx)
	return err
}

// fill writes the log turn by turn, unsynced to save time, and returns its long sessions.
func (r *run) fill(ctx context.Context, s *Scale) (long []*conversation, _ error) {
	const shortTurns = 2
	g, err := r.gateway(ctx, "legacy", unsynced...)
	if err != nil {
		return nil, err
	}
	defer g.stop()
	for range r.sized(10) {
		talk := newConversation(style{}, 0, g.url)
		if _, err := takeTurns(ctx, talk, longSession/2); err != nil {
			return nil, err
		}
		long = append(long, talk)
	}
	counted := newConversation(style{}, 0, g.url)
	if _, err := takeTurns(ctx, counted, shortTurns); err != nil {
		return nil, err
	}
	err = together(ctx, s.Sessions-1, busySessions, func(ctx context.Context) error {
		_, err := takeTurns(ctx, newConversation(style{}, 0, g.url), shortTurns)
		return err
	})
	if err != nil {
		return nil, err
	}
	log, err := get[gateway.Page[json.RawMessage]](ctx, g, "/api/v1/sessions/"+url.PathEscape(counted.key)+"/events")
	if s.Events = s.Sessions * len(log.Data); err == nil {
		s.Filled, err = g.usage(ctx)
	}
	return long, err
}

func (c *child) rebuild(ctx context.Context) error {
	lines, err := c.ask(ctx, "POST", "/api/v1/admin/rebuild", "")
	if err == nil && !bytes.Contains(lines, []byte(`"result":`)) {
		err = fmt.Errorf("the rebuild failed: %s", lines[max(0, len(lines)-500):])
	}
	return err
}
