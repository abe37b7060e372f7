package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

const (
	shortSession, longSession = 10, 1000
	warmTurns                 = 3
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
	// Ratio is of the medians.
	Ratio    float64 `json:"ratio"`
	P99Ratio float64 `json:"p99Ratio"`
}

// Spread sums up a set of times.
type Spread struct {
	MedianMs float64 `json:"medianMs"`
	P99Ms    float64 `json:"p99Ms"`
}

func spreadOf(times []time.Duration) Spread {
	slices.Sort(times)
	return Spread{millis(times[len(times)/2]), millis(times[len(times)*99/100])}
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// contest is one case of latency.
type contest struct {
	name string
	style
	gateways []*child
	turns    int
}

// compare times a case at both lengths. The gateway and the floor alternate in stretches
// of turns that lie evenly around the length, each in a new session. Within a stretch no
// turn waits, so each pays for the work that followed the reply before it.
func (r *run) compare(ctx context.Context, floor *child, c contest) error {
	var urls []string
	for _, g := range c.gateways {
		urls = append(urls, g.url)
	}
	for _, messages := range []int{shortSession, longSession} {
		stretch := min(max(5, messages/20), r.sized(c.turns))
		before := max(0, messages-stretch/2*2-2*warmTurns)
		var times [2][]time.Duration
		for len(times[0]) < r.sized(c.turns) {
			ours := newConversation(c.style, before, urls...)
			bare := newConversation(style{stream: c.stream, whole: true}, before, floor.url)
			for side, talk := range []*conversation{ours, bare} {
				took, err := talk.turns(ctx, warmTurns+stretch)
				if err != nil {
					return fmt.Errorf("%s, through the %s: %w", c.name, [2]string{"gateway", "floor"}[side], err)
				}
				times[side] = append(times[side], took[warmTurns:]...)
				time.Sleep(settle)
			}
		}
		g, f := spreadOf(times[0]), spreadOf(times[1])
		r.report.Latency = append(r.report.Latency, Latency{c.name, messages, len(times[0]), g, f, g.MedianMs / f.MedianMs, g.P99Ms / f.P99Ms})
	}
	return nil
}

// pair starts a gateway with default settings, and the floor.
func (r *run) pair(ctx context.Context) (gateway, floor *child, err error) {
	if gateway, err = r.gateway(ctx, "legacy"); err == nil {
		floor, err = r.floor(ctx)
	}
	return gateway, floor, err
}

func (r *run) latency(ctx context.Context) error {
	g, floor, err := r.pair(ctx)
	if err == nil {
		err = r.compare(ctx, floor, contest{"plain", style{}, []*child{g}, 1000})
	}
	if err == nil {
		r.report.OverheadRatio10, r.report.OverheadRatio1000 = r.report.Latency[0].Ratio, r.report.Latency[1].Ratio
	}
	return err
}

func (r *run) variants(ctx context.Context) error {
	const turns = 250
	g, floor, err := r.pair(ctx)
	if err != nil {
		return err
	}
	builtIn, err := r.gateway(ctx, "recall", "--engine", "recall")
	if err != nil {
		return err
	}
	remote, err := r.withRemoteEngine(ctx, "remote")
	if err != nil {
		return err
	}
	for _, c := range []contest{
		{"streamed", style{stream: true}, []*child{g}, turns},
		{"whole history sent", style{whole: true}, []*child{g}, turns},
		{"recall", style{engine: "recall"}, []*child{builtIn}, turns},
		{"recall in its own process", style{engine: "remote"}, []*child{remote}, turns},
	} {
		if err := r.compare(ctx, floor, c); err != nil {
			return err
		}
	}
	return nil
}

// withRemoteEngine starts a gateway, and a worker of recall under that id.
func (r *run) withRemoteEngine(ctx context.Context, id string) (*child, error) {
	g, err := r.gateway(ctx, id)
	if err != nil {
		return nil, err
	}
	worker, err := r.start([]string{"PIPELINE_BUS_URL=" + g.busURL}, "worker", "recall", "--id", id)
	if err != nil {
		return nil, err
	}
	return g, worker.await(ctx, "register", func() bool {
		_, err := g.ask(ctx, "PUT", "/api/v1/slots/contextEngine", `{"id":"`+id+`"}`)
		return err == nil
	})
}

// cluster sends each turn to the next of three nodes. Its floor still has one replica.
func (r *run) cluster(ctx context.Context) error {
	routes, err := freeAddresses(3)
	if err != nil {
		return err
	}
	var nodes []*child
	secret := []string{"PIPELINE_CLUSTER_SECRET=" + rand.Text()}
	for i, route := range routes {
		name := fmt.Sprint("n", i+1)
		n, err := r.launch(name, secret, "--name", name, "--cluster-listen", route, "--peers", strings.Join(routes, ","))
		if err != nil {
			return err
		}
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		if err := n.ready(ctx); err != nil {
			return err
		}
	}
	floor, err := r.floor(ctx)
	if err != nil {
		return err
	}
	return r.compare(ctx, floor, contest{"three nodes in rotation", style{}, nodes, 150})
}

func freeAddresses(n int) (addresses []string, _ error) {
	for range n {
		listener, err := net.Listen("tcp", anyPort)
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
