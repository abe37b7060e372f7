// Pipeline is Turnpipe's gateway and its command-line client.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	cmd, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	if errors.Is(err, errAnswerIsNo) {
		os.Exit(1)
	}
	fmt.Fprintln(os.Stderr, "pipeline:", oneLine(err.Error()))
	if answersYesOrNo(cmd) {
		os.Exit(2)
	}
	os.Exit(1)
}

// errAnswerIsNo ends a command that has printed its answer.
var errAnswerIsNo = errors.New("the answer is no")

// answersYesOrNo is true of a search, whose failure a script must not take for a no.
func answersYesOrNo(cmd *cobra.Command) bool {
	return cmd.Name() == "grep" || cmd.Flags().Changed("find")
}

func newRoot() *cobra.Command {
	root := group("pipeline", "A gateway between agents and their models, which records every prompt",
		runCommand(), serveCommand(), serveRunsCommand(), chatCommand(), sessionsCommand(), enginesCommand(), pluginsCommand(),
		promptCommand(), tailCommand(), exportCommand(), importCommand(), replayCommand(), evalCommand(), benchCommand(),
		statusCommand(), usageCommand(), doctorCommand(), nodesCommand(), verifyCommand(), rebuildCommand(), backupCommand(), restoreCommand(),
		salvageCommand(), grepCommand(), workerCommand(), versionCommand())
	root.Example = `  pipeline run -- claude    # record an agent's prompts
  pipeline serve --demo     # look at sample conversations in a browser
  pipeline serve            # run a gateway for your own clients`
	root.SilenceErrors, root.SilenceUsage, root.Version = true, true, version()
	addCompletions(root)
	return root
}

// group returns a command that has only subcommands, and refuses unknown ones.
func group(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(subcommands...)
	return cmd
}

// takes checks the number of arguments, and says which are wanted.
func takes(n int) cobra.PositionalArgs { return takesBetween(n, n) }

func takesBetween(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
