// Package bench measures a gateway as its clients see it: in a process of its own, over
// HTTP, with synced storage and a model that answers at once.
//
// Times are set against a floor, which does only what a durable turn cannot do without.
// The two take turns within one run, so their ratio says more than either figure.
package bench

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

// Config describes a run.
type Config struct {
	// Program is the path of the pipeline binary.
	Program string
	// Dir is on the disk to measure. Empty means the system's temporary folder.
	Dir string
	// Profiles, if set, is a folder that gets a CPU profile of each gateway.
	Profiles string
	Parts    []string
	// Messages has the lengths of session at which turns are timed.
	Messages []int
	// Size multiplies every count and duration. Figures are quoted at 1.
	Size float64
	// Begin is called before each part.
	Begin func(part string)
}

// Report has the figures of the parts that were run.
type Report struct {
	Platform string  `json:"platform"`
	Cores    int     `json:"cores"`
	Size     float64 `json:"size"`

	OverheadRatio10          float64 `json:"overheadRatio10,omitzero"`
	OverheadRatio1000        float64 `json:"overheadRatio1000,omitzero"`
	OverheadRatioHistory1000 float64 `json:"overheadRatioHistory1000,omitzero"`
	OverheadRatioAgent       float64 `json:"overheadRatioAgent,omitzero"`
	OverheadRatioRecall1000  float64 `json:"overheadRatioRecall1000,omitzero"`
	ThroughputRatio          float64 `json:"throughputRatio,omitzero"`

	Latency    []Latency   `json:"latency,omitempty"`
	Throughput *Throughput `json:"throughput,omitempty"`
	Empty      *Start      `json:"empty,omitempty"`
	Streams    *Streams    `json:"streams,omitempty"`
	Storage    []Storage   `json:"storage,omitempty"`
	Disk       []Disk      `json:"disk,omitempty"`
	Length     []Length    `json:"length,omitempty"`
	Rotation   *Rotation   `json:"rotation,omitempty"`
	Scale      *Scale      `json:"scale,omitempty"`
	Soak       []Sample    `json:"soak,omitempty"`
}

type part struct {
	name string
	// slow parts take minutes, and run only when they are named.
	slow    bool
	measure func(*run, context.Context) error
}

var parts = []part{
	{"latency", false, (*run).latency},
	{"throughput", false, (*run).throughput},
	{"streamed", false, (*run).streamed},
	{"history", false, (*run).history},
	{"agent", false, (*run).agent},
	{"recall", false, (*run).recall},
	{"remote", false, (*run).remote},
	{"cluster", false, (*run).cluster},
	{"start", false, (*run).emptyStart},
	{"streams", false, (*run).streams},
	{"storage", true, (*run).storage},
	{"disk", true, (*run).disk},
	{"length", true, (*run).length},
	{"rotation", true, (*run).rotation},
	{"scale", true, (*run).scale},
	{"soak", true, (*run).soak},
}

// Parts names the slow parts, or the others.
func Parts(slow bool) (names []string) {
	for _, p := range parts {
		if p.slow == slow {
			names = append(names, p.name)
		}
	}
	return names
}

// groups are names for several parts.
var groups = map[string][]string{
	"all":      slices.Concat(Parts(false), Parts(true)),
	"variants": {"streamed", "history", "agent", "recall", "remote"},
}

// Expand replaces the name of a group with those of its parts.
func Expand(names []string) (expanded []string) {
	for _, name := range names {
		if group, ok := groups[name]; ok {
			expanded = append(expanded, group...)
		} else {
			expanded = append(expanded, name)
		}
	}
	return expanded
}

// run is the state of one part.
type run struct {
	Config
	report *Report
	model  *Model
	name   string
	// children are stopped when the part ends.
	children []*child
}

// Run measures the parts in their own order, and leaves no process or data behind.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	known := groups["all"]
	for _, name := range cfg.Parts {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no part %q: the parts are %s", name, strings.Join(known, ", "))
		}
	}
	model := StartModel()
	defer model.Close()
	report := &Report{Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.NumCPU(), Size: cfg.Size}
	for _, p := range parts {
		if !slices.Contains(cfg.Parts, p.name) {
			continue
		}
		cfg.Begin(p.name)
		r := &run{Config: cfg, report: report, model: model, name: p.name}
		if err := r.inScratch(ctx, p); err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
	}
	report.nameRatios()
	return report, nil
}

func (r *Report) nameRatios() {
	ratio := func(name string, messages int) float64 {
		for _, l := range r.Latency {
			if l.Case == name && l.Messages == messages {
				return l.Ratio
			}
		}
		return 0
	}
	r.OverheadRatio10 = ratio(plainCase, shortSession)
	r.OverheadRatio1000 = ratio(plainCase, longSession)
	r.OverheadRatioHistory1000 = ratio(historyCase, longSession)
	r.OverheadRatioAgent = ratio(agentCase, longSession)
	r.OverheadRatioRecall1000 = ratio(recallCase, longSession)
}

func (r *run) inScratch(ctx context.Context, p part) (err error) {
	if r.Dir, err = os.MkdirTemp(r.Dir, "pipeline-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.Dir)
	defer r.stopAll()
	return p.measure(r, ctx)
}

// sized scales a count, and never to nothing.
func (r *run) sized(n int) int { return max(1, int(float64(n)*r.Size)) }

// shrunk is sized for what defines a case, which a larger run leaves as it is.
func (r *run) shrunk(n int) int { return min(n, r.sized(n)) }
