package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	shortSession, longSession = 10, 1000
	warmTurns                 = 3
	variantTurns              = 250
	// settle lets the work after one side's last reply end before the other side begins.
	settle = 2 * time.Millisecond
)

// Latency compares whole turns with the floor's, at one length of session.
type Latency struct {
	Case     string `json:"case"`
	Messages int    `json:"messages"`
	Turns    int    `json:"turns"`
	Gateway  Spread `json:"gateway"`
	Floor    Spread `json:"floor"`
	// Ratio is of the medians. Goal is the most that it should be, if the case has one.
	Ratio    float64 `json:"ratio"`
	Goal     float64 `json:"goal,omitzero"`
	P99Ratio float64 `json:"p99Ratio"`
}

// Spread sums up a set of times.
type Spread struct {
	MedianMs float64 `json:"medianMs"`
	P99Ms    float64 `json:"p99Ms"`
	// CPUMs is the mean processor time of a turn, in all of a side's processes. Only Linux tells.
	CPUMs float64 `json:"cpuMs,omitzero"`
}

func spreadOf(times []time.Duration) Spread {
	slices.Sort(times)
	return Spread{MedianMs: millis(times[len(times)/2]), P99Ms: millis(times[len(times)*99/100])}
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// side is the gateway's or the floor's half of a contest.
type side struct {
	processes []*child
	// open starts a session with that many messages behind it.
	open func(messages int) talker
}

// chatSide sends a session's turns to the servers in rotation.
func chatSide(s style, servers ...*child) side {
	var urls []string
	for _, server := range servers {
		urls = append(urls, server.url)
	}
	return side{servers, func(messages int) talker { return newConversation(s, messages, urls...) }}
}

// floorSide has the model sent what a gateway would send it. The floor keeps no history, so its client does.
func floorSide(s style, floors ...*child) side {
	return chatSide(style{stream: s.stream, whole: true}, floors...)
}

func agentSide(server *child) side {
	return side{[]*child{server}, func(messages int) talker { return newAgent(server.url, messages, smallResult) }}
}

// contest is one case of latency.
type contest struct {
	name string
	// sides has the gateway's, and then the floor's.
	sides [2]side
	turns int
	// goal is for the ratio in a long session, and shortGoal in a short one.
	goal, shortGoal float64
}

// compare times a case at each length.
func (r *run) compare(ctx context.Context, c contest) error {
	for _, messages := range r.Messages {
		g, f, turns, err := r.alternate(ctx, c, messages)
		if err != nil {
			return err
		}
		goal := map[int]float64{shortSession: c.shortGoal, longSession: c.goal}[messages]
		r.report.Latency = append(r.report.Latency, Latency{c.name, messages, turns, g, f, g.MedianMs / f.MedianMs, goal, g.P99Ms / f.P99Ms})
	}
	return nil
}

// alternate runs the gateway and the floor in stretches of turns that lie evenly around the
// length, each in a new session. Within a stretch no turn waits, so each pays for the work
// that followed the reply before it. A side's processor time is all that it used but for
// opening those sessions, so it includes what it put off until the other's stretch.
func (r *run) alternate(ctx context.Context, c contest, messages int) (gateway, floor Spread, turns int, _ error) {
	stretch := min(max(5, messages/20), r.sized(c.turns))
	before := max(0, messages-stretch/2*2-2*warmTurns)
	var times [2][]time.Duration
	var uncounted [2]time.Duration
	for i, s := range c.sides {
		uncounted[i] = used(s.processes...)
	}
	for len(times[0]) < r.sized(c.turns) {
		for i, s := range c.sides {
			talk, opening := s.open(before), used(s.processes...)
			_, err := takeTurns(ctx, talk, warmTurns)
			uncounted[i] += used(s.processes...) - opening
			var took []time.Duration
			if err == nil {
				took, err = takeTurns(ctx, talk, stretch)
			}
			if err != nil {
				return gateway, floor, 0, fmt.Errorf("%s, through the %s: %w", c.name, [2]string{"gateway", "floor"}[i], err)
			}
			times[i] = append(times[i], took...)
			time.Sleep(settle)
		}
	}
	var spreads [2]Spread
	for i, s := range c.sides {
		spreads[i] = spreadOf(times[i])
		spreads[i].CPUMs = millis((used(s.processes...) - uncounted[i]) / time.Duration(len(times[i])))
	}
	return spreads[0], spreads[1], len(times[0]), nil
}

// pair starts a gateway on the data folder of that name, and the floor.
func (r *run) pair(ctx context.Context, data string, flags ...string) (gateway, floor *child, err error) {
	if gateway, err = r.gateway(ctx, data, flags...); err == nil {
		floor, err = r.floor(ctx)
	}
	return gateway, floor, err
}

// compareChat times clients of one style on a gateway with default settings, but for the style's engine.
func (r *run) compareChat(ctx context.Context, c contest, s style) error {
	id := cmp.Or(s.engine, "legacy")
	g, floor, err := r.pair(ctx, id, "--engine", id)
	if err != nil {
		return err
	}
	c.sides = [2]side{chatSide(s, g), floorSide(s, floor)}
	return r.compare(ctx, c)
}

// The cases whose ratios have names of their own in a [Report].
const (
	plainCase   = "plain"
	historyCase = "whole history sent"
	agentCase   = "an agent's step"
	recallCase  = "recall"
)

func (r *run) latency(ctx context.Context) error {
	return r.compareChat(ctx, contest{name: plainCase, turns: 1000, goal: 1.35, shortGoal: 1.35}, style{})
}

func (r *run) streamed(ctx context.Context) error {
	return r.compareChat(ctx, contest{name: "streamed", turns: variantTurns}, style{stream: true})
}

func (r *run) history(ctx context.Context) error {
	return r.compareChat(ctx, contest{name: historyCase, turns: variantTurns, goal: 1.7}, style{whole: true})
}

func (r *run) recall(ctx context.Context) error {
	return r.compareChat(ctx, contest{name: recallCase, turns: variantTurns, goal: 1.9}, style{engine: "recall"})
}

// messagesBackend makes the model a gateway's backend in the Messages API.
var messagesBackend = []string{"--upstream-api", "anthropic"}

func (r *run) agent(ctx context.Context) error {
	g, floor, err := r.pair(ctx, "legacy", messagesBackend...)
	if err != nil {
		return err
	}
	return r.compare(ctx, contest{name: agentCase, turns: variantTurns, goal: 1.5, sides: [2]side{agentSide(g), agentSide(floor)}})
}

// remote has a worker of recall, under another id, serve the gateway.
func (r *run) remote(ctx context.Context) error {
	const id = "remote"
	g, floor, err := r.pair(ctx, id)
	if err != nil {
		return err
	}
	worker, err := r.start([]string{"PIPELINE_BUS_URL=" + g.busURL}, append([]string{"worker", "recall", "--id", id}, r.profileAs("worker")...)...)
	if err != nil {
		return err
	}
	err = worker.await(ctx, "register", func() bool {
		_, err := g.ask(ctx, "PUT", "/api/v1/slots/contextEngine", `{"id":"`+id+`"}`)
		return err == nil
	})
	if err != nil {
		return err
	}
	both := chatSide(style{engine: id}, g)
	both.processes = append(both.processes, worker)
	return r.compare(ctx, contest{name: "recall in its own process", turns: variantTurns, goal: 2.5, sides: [2]side{both, floorSide(style{}, floor)}})
}
