package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/tools/bench"
)

func benchCommand() *cobra.Command {
	var cfg bench.Config
	var asJSON bool
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure a gateway on this machine against the least that a durable turn can cost", Args: takes(0),
		Long: `Measure a gateway on this machine against the least that a durable turn can cost.

It starts gateways of its own, with synced storage and a model that answers at once. They
take turns with the floor: a bare reverse proxy that passes on the same prompt, and makes
two synced appends and two calls through a memory queue. The floor keeps no history, so its
client sends all of it. The gateway's sends only the new message, but in the parts history
and agent. CPU is the processor time of a turn, which a busy machine changes least.

These parts take minutes, and run only when named: ` + strings.Join(bench.Parts(true), ", ") + ".",
		Example: "  pipeline bench --parts latency,throughput --json\n  pipeline bench --parts agent --messages 1000 --profiles .\n  pipeline bench --parts all --dir /var/lib",
	}
	cmd.Flags().StringSliceVar(&cfg.Parts, "parts", bench.Parts(false), "what to measure, or all")
	cmd.Flags().IntSliceVar(&cfg.Messages, "messages", []int{10, 1000}, "the `lengths` of session at which to time turns")
	cmd.Flags().StringVar(&cfg.Dir, "dir", "", "a `folder` on the disk to measure (default: the temporary folder)")
	cmd.Flags().Float64Var(&cfg.Size, "size", 1, "multiply every count and duration by this")
	cmd.Flags().StringVar(&cfg.Profiles, "profiles", "", "write a CPU profile of each gateway into this `folder`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := runBench(cmd, cfg)
		switch {
		case err != nil:
			return err
		case asJSON:
			return printJSON(cmd.OutOrStdout(), report)
		}
		return printTable(cmd.OutOrStdout(), benchRows(report))
	}
	cmd.AddCommand(
		floorCommand(),
		&cobra.Command{Use: "model", Hidden: true, Args: takes(0), RunE: serveInstantModel},
	)
	return cmd
}

func floorCommand() *cobra.Command {
	cluster := node.Cluster{Secret: os.Getenv("PIPELINE_CLUSTER_SECRET")}
	cmd := &cobra.Command{Use: "floor FOLDER MODEL", Hidden: true, Args: takes(2), RunE: func(cmd *cobra.Command, args []string) error {
		go paceCollector(cmd.Context())
		return bench.ServeFloor(cmd.Context(), args[0], args[1], cluster, cmd.OutOrStdout())
	}}
	cmd.Flags().StringVar(&cluster.Name, "name", "", "as for serve")
	cmd.Flags().StringVar(&cluster.Listen, "cluster-listen", "", "as for serve")
	cmd.Flags().StringVar(&cluster.Peers, "peers", "", "as for serve")
	return cmd
}

func runBench(cmd *cobra.Command, cfg bench.Config) (_ *bench.Report, err error) {
	if !(cfg.Size > 0 && cfg.Size <= 100) {
		return nil, errors.New("--size must be above 0, and at most 100")
	}
	if len(cfg.Messages) == 0 || slices.Min(cfg.Messages) < 1 || slices.Max(cfg.Messages) > 1500 {
		return nil, errors.New("--messages must be from 1 to 1500, since a longer session is compacted")
	}
	cfg.Parts = bench.Expand(cfg.Parts)
	if cfg.Program, err = os.Executable(); err == nil && cfg.Profiles != "" {
		err = os.MkdirAll(cfg.Profiles, 0o750)
	}
	if err != nil {
		return nil, err
	}
	bar := newBar("", int64(len(cfg.Parts)+1), false)
	defer func() { _ = bar.Finish() }()
	cfg.Begin = func(part string) {
		bar.Describe(part)
		_ = bar.Add(1) // the bar is only a courtesy
	}
	return bench.Run(cmd.Context(), cfg)
}

// serveInstantModel is for scripts/bench-peers.
func serveInstantModel(cmd *cobra.Command, _ []string) error {
	model := bench.StartModel()
	defer model.Close()
	fmt.Fprintln(cmd.OutOrStdout(), "The model is listening on", model.URL)
	<-cmd.Context().Done()
	return nil
}

func benchRows(r *bench.Report) [][]any {
	var rows [][]any
	line := func(format string, args ...any) { rows = append(rows, []any{fmt.Sprintf(format, args...)}) }
	figure := func(format string, value float64) string {
		if value == 0 {
			return "-"
		}
		return fmt.Sprintf(format, value)
	}
	ms := func(value float64) string { return figure("%.2f ms", value) }
	times := func(ratio float64) string { return figure("%.2fx", ratio) }
	holds := func(u bench.Usage) string {
		peak := ""
		if u.PeakMB > 0 {
			peak = fmt.Sprintf(" (%.0f at the peak)", u.PeakMB)
		}
		return fmt.Sprintf("%.0f MB resident%s, %.0f MB of live heap, %d goroutines", u.ResidentMB, peak, u.LiveHeapMB, u.Goroutines)
	}
	line("%s, %d cores, size %g", r.Platform, r.Cores, r.Size)
	if len(r.Latency) > 0 {
		rows = append(rows, nil, []any{"TURN", "MESSAGES", "MEDIAN", "FLOOR", "RATIO", "GOAL", "P99", "FLOOR", "RATIO", "CPU", "FLOOR"})
	}
	for _, l := range r.Latency {
		rows = append(rows, []any{
			l.Case, l.Messages, ms(l.Gateway.MedianMs), ms(l.Floor.MedianMs), times(l.Ratio), times(l.Goal),
			ms(l.Gateway.P99Ms), ms(l.Floor.P99Ms), times(l.P99Ratio), ms(l.Gateway.CPUMs), ms(l.Floor.CPUMs),
		})
	}
	line("")
	if t := r.Throughput; t != nil {
		line("%d sessions: %.0f turns a second, %.0f%% of the floor's %.0f (goal: 85%%)", t.Sessions, t.Gateway, 100*r.ThroughputRatio, t.Floor)
	}
	if s := r.Empty; s != nil {
		line("Empty: ready in %.0f ms, then %s", s.ReadyMs, holds(s.Usage))
	}
	if s := r.Streams; s != nil {
		line("%d streams: all open in %.0f ms, with %s", s.Open, s.OpenedMs, holds(s.Usage))
	}
	for _, s := range r.Storage {
		line("At turn %d: %.0f log bytes for %d of content, and %.0f a turn since the first", s.Turn, s.LogBytes, s.ContentBytes, s.MeanLogBytes)
	}
	for _, d := range r.Disk {
		line("Disk for %s: %s its %d bytes of content (goal: %s)", d.Case, times(d.Ratio), d.ContentBytes, times(d.Goal))
	}
	for _, l := range r.Length {
		line("%d messages, CPU after a restart: a turn %s, the last prompt %s, a fork %s", l.Messages, ms(l.TurnCPUMs), ms(l.PromptCPUMs), ms(l.ForkCPUMs))
		line("  replayed in %s, with %s of CPU", ms(l.ReplayMs), ms(l.ReplayCPUMs))
	}
	if len(r.Length) > 0 {
		line("  (goal: at most double from 2,000 to 20,000, and a replay in 2 s)")
	}
	if s := r.Rotation; s != nil {
		line("%d sessions of %d bytes in rotation: a step takes %s of CPU, and a warm one %s", s.Sessions, s.ContentBytes, ms(s.StepCPUMs), ms(s.WarmCPUMs))
		line("  with %s (goal: at most double, in under 1 GB)", holds(s.Usage))
	}
	if s := r.Scale; s != nil {
		line("%d sessions and %d events: written with %s", s.Sessions, s.Events, holds(s.Filled))
		line("  ready in %.0f ms, then %s", s.ReadyMs, holds(s.Usage))
		line("  a cold session of 1,000 messages in %s, and %s at worst", ms(s.Cold.MedianMs), ms(s.Cold.P99Ms))
		line("  rebuilt at %.0f events a second, then %s", s.RebuiltEventsPerSecond, holds(s.Rebuilt))
	}
	for _, s := range r.Soak {
		line("Soak at %d s and %d turns: %s", s.Seconds, s.Turns, holds(s.Usage))
	}
	return rows
}
