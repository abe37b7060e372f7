package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/replay/explain"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// whatIf is a replay through another engine, or with other limits.
type whatIf struct {
	*replayFlags
	engine, upstream string
	from             stepNumber
	limits           turn.Limits
	flags            *pflag.FlagSet
	// command is the engine's process, if it is to be started.
	command []string
}

// stepNumber is a flag's value.
type stepNumber struct{ turn, step int }

func (n *stepNumber) Set(text string) (err error) {
	turn, step, _ := strings.Cut(text, ".")
	if n.turn, err = strconv.Atoi(turn); err == nil {
		n.step, err = strconv.Atoi(cmp.Or(step, "1"))
	}
	if err != nil || n.turn < 1 {
		return errors.New("it must be a turn's number, such as 12, or a step's, such as 12.3")
	}
	return nil
}

func (*stepNumber) String() string { return "" }
func (*stepNumber) Type() string   { return "turn" }

// newWhatIf gives cmd the flags of a what-if.
func newWhatIf(cmd *cobra.Command, f *replayFlags) *whatIf {
	flags := pflag.NewFlagSet("what-if", pflag.ContinueOnError)
	w := &whatIf{replayFlags: f, limits: turn.DefaultLimits, flags: flags}
	w.limits.Window = 0
	flags.StringVar(&w.engine, "engine", "", "rerun through the engine with this `id`, instead of the recorded one")
	flags.StringVar(&w.upstream, "upstream", "", "`URL` of a model to ask where no recorded answer fits; key in PIPELINE_UPSTREAM_KEY")
	flags.Var(&w.from, "from", "list the steps of a rerun from this `turn`, or TURN.STEP, on (default: the first with a recorded prompt)")
	node.LimitFlags(flags, &w.limits)
	flags.Lookup("context-window").Usage = "rerun with a window of this many tokens, instead of the recorded one"
	cmd.Flags().AddFlagSet(flags)
	return w
}

// isAsked is true once any of its flags, or a command, is given.
func (w *whatIf) isAsked() bool {
	asked := len(w.command) > 0
	w.flags.VisitAll(func(flag *pflag.Flag) { asked = asked || flag.Changed })
	return asked
}

func (w *whatIf) run(cmd *cobra.Command, file io.Reader) error {
	options := whatif.Options{Window: w.limits.Window, Adjust: w.adjust}
	recording, err := whatif.Load(file, w.until)
	if err != nil {
		return err
	}
	w.engine = cmp.Or(w.engine, recording.Engine)
	if err := protocol.CheckID(w.engine); err != nil {
		return fmt.Errorf("--engine: %w", err)
	}
	if w.upstream != "" {
		if options.Model, err = backend.New(backend.Config{BaseURL: w.upstream, Key: os.Getenv("PIPELINE_UPSTREAM_KEY")}); err != nil {
			return err
		}
		defer options.Model.Close()
	}
	return withEngine(cmd.Context(), w.engine, w.command, cmd.ErrOrStderr(), func(client *bus.Client) error {
		options.Engine = client
		if w.prompt != "" || cmd.Flags().Changed("find") {
			return w.showStep(cmd, recording, options)
		}
		return w.report(cmd.Context(), cmd.OutOrStdout(), recording, options)
	})
}

// adjust puts the limits that were given in the place of recorded ones.
func (w *whatIf) adjust(l *turn.Limits) {
	recorded := pflag.NewFlagSet("recorded", pflag.ContinueOnError)
	node.LimitFlags(recorded, l)
	recorded.VisitAll(func(flag *pflag.Flag) {
		if given := w.flags.Lookup(flag.Name); given.Changed {
			_ = flag.Value.Set(given.Value.String()) // the same flag has taken it once
		}
	})
}

// whatIfReport has the rows that were made before any failure.
type whatIfReport struct {
	OK            bool          `json:"ok"`
	Error         string        `json:"error,omitempty"`
	Engine        string        `json:"engine"`
	ContextWindow int           `json:"contextWindow,omitempty"`
	Steps         []whatif.Row  `json:"steps"`
	Totals        whatif.Totals `json:"totals"`
}

func (w *whatIf) report(ctx context.Context, out io.Writer, recording *whatif.Recording, options whatif.Options) (err error) {
	report := whatIfReport{Engine: w.engine, ContextWindow: w.limits.Window, Steps: []whatif.Row{}}
	report.Totals, err = recording.Rerun(ctx, options, func(row whatif.Row) error {
		if row.Turn > w.from.turn || row.Turn == w.from.turn && row.Step >= w.from.step {
			report.Steps = append(report.Steps, row)
		}
		return nil
	})
	if err == nil && report.Totals.Refused > 0 {
		err = fmt.Errorf("%d of %d steps would have been refused", report.Totals.Refused, report.Totals.Steps)
	}
	if report.OK = err == nil; !report.OK {
		report.Error = err.Error()
	}
	if w.asJSON {
		return errors.Join(err, printJSON(out, report))
	}
	_, failure := io.WriteString(out, w.describe(report))
	return errors.Join(err, failure)
}

// maxListedSteps bounds a report's text.
const maxListedSteps = 10

// describe gives the summary, and then the first steps that differ.
func (w *whatIf) describe(report whatIfReport) string {
	var out strings.Builder
	window := "the recorded window"
	if w.limits.Window > 0 {
		window = fmt.Sprintf("a window of %d tokens", w.limits.Window)
	}
	fmt.Fprintf(&out, "Rerun through %s, with %s. Figures are recorded -> rerun.\n", w.engine, window)
	fmt.Fprintf(&out, "The replies are the recorded ones, which were given to the original prompts.\n\n%s", report.Totals)

	rows := report.Steps
	if first := slices.IndexFunc(rows, func(row whatif.Row) bool { return row.Prompt != "" }); w.from.turn == 0 && first > 0 {
		rows = rows[first:]
		fmt.Fprintf(&out, "\nThe turns before %d have no recorded prompt. --from 1 lists them too.\n", rows[0].Turn)
	}
	rows = slices.DeleteFunc(rows, func(row whatif.Row) bool { return len(row.Differences) == 0 && row.Refused == "" })
	for i, row := range rows {
		if i == maxListedSteps {
			fmt.Fprintf(&out, "\n%d more steps differ: --from %d.%d lists the next.", len(rows)-i, row.Turn, row.Step)
			break
		}
		fmt.Fprint(&out, "\n", row)
	}
	if len(rows) > 0 {
		fmt.Fprintf(&out, "\nAdd --prompt %d.%d to see that step's prompt whole, or --find TEXT to search it.\n", rows[0].Turn, rows[0].Step)
	}
	return out.String()
}

// showStep prints one prompt of the rerun, or whether that has a text.
func (w *whatIf) showStep(cmd *cobra.Command, recording *whatif.Recording, options whatif.Options) error {
	finds := cmd.Flags().Changed("find")
	query, err := explain.NewQuery(w.find)
	if finds && err != nil {
		return err
	}
	options.Log = &whatif.Log{}
	if _, err := recording.Rerun(cmd.Context(), options, func(whatif.Row) error { return nil }); err != nil {
		return err
	}
	step, err := options.Log.Step(cmp.Or(w.prompt, explain.Latest))
	if err != nil {
		return err
	}
	if finds {
		explanation, err := options.Log.Explain(cmd.Context(), step, query)
		if err != nil {
			return err
		}
		return printFinding(cmd.OutOrStdout(), explanation, w.asJSON)
	}
	body, err := options.Log.Body(step)
	if err == nil {
		_, err = cmd.OutOrStdout().Write(body)
	}
	return err
}
