package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// whatIf is a replay through another engine, or with other limits.
type whatIf struct {
	*replayFlags
	engine, upstream string
	limits           turn.Limits
	flags            *pflag.FlagSet
	// command is the engine's process, if it is to be started.
	command []string
}

// newWhatIf gives cmd the flags of a what-if.
func newWhatIf(cmd *cobra.Command, f *replayFlags) *whatIf {
	flags := pflag.NewFlagSet("what-if", pflag.ContinueOnError)
	w := &whatIf{replayFlags: f, limits: turn.DefaultLimits, flags: flags}
	w.limits.Window = 0
	flags.StringVar(&w.engine, "engine", "", "rerun through the engine with this `id`, instead of the recorded one")
	flags.StringVar(&w.upstream, "upstream", "", "`URL` of a model to ask where no recorded answer fits; key in PIPELINE_UPSTREAM_KEY")
	node.LimitFlags(flags, &w.limits)
	flags.Lookup("context-window").Usage = "rerun with a window of this many tokens, instead of the recorded one"
	cmd.Flags().AddFlagSet(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		cmd.MarkFlagsMutuallyExclusive("prompt", flag.Name)
		cmd.MarkFlagsMutuallyExclusive("find", flag.Name)
	})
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
	if !w.asJSON {
		window := "the recorded window"
		if w.limits.Window > 0 {
			window = fmt.Sprintf("a window of %d tokens", w.limits.Window)
		}
		fmt.Fprintf(out, "Rerun through %s, with %s. Figures are recorded -> rerun.\n", w.engine, window)
		fmt.Fprint(out, "The replies are the recorded ones, which were given to the original prompts.\n\n")
	}
	report.Totals, err = recording.Rerun(ctx, options, func(row whatif.Row) error {
		if w.asJSON {
			report.Steps = append(report.Steps, row)
			return nil
		}
		_, err := fmt.Fprint(out, row)
		return err
	})
	if err == nil && !w.asJSON {
		_, err = fmt.Fprint(out, "\n", report.Totals)
	}
	if err == nil && report.Totals.Refused > 0 {
		err = fmt.Errorf("%d of %d steps would have been refused", report.Totals.Refused, report.Totals.Steps)
	}
	if !w.asJSON {
		return err
	}
	if report.OK = err == nil; !report.OK {
		report.Error = err.Error()
	}
	return errors.Join(err, printJSON(out, report))
}
