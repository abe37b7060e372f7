package main

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/archive/importer"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/tools/eval"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/plugins/recall"
)

// evalWindow is small enough for an ordinary session to outgrow.
const evalWindow = 48_000

// evaluation is what `pipeline eval` has been asked for.
type evaluation struct {
	*client
	engines []string
	// command is the last engine's process, if it is to be started.
	command []string
	budgets []int

	// logFlags set what follows them, and are for logs only.
	logFlags     *pflag.FlagSet
	limits       turn.Limits
	oneTurn      bool
	conversation string
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "eval FILE... [-- COMMAND...]", Short: "Compare engines on recorded sessions: what they cost, and what they keep",
		Long: `Compare engines on recorded sessions: what they cost, and what they keep.

A file is an export, a log of Claude Code or Codex, or anything else that can be imported. It is
played step by step with its own replies, and needs no model and no gateway.

  COST           the price of the prompts and summaries, as a share of sending everything
  NAMES          the steps whose prompt had every known identifier and path that the next call used
  LINES          the same for the lines that the call quoted
  USER MESSAGES  the user's earlier messages that were there, word for word

That is what is in the prompt, and not whether the task succeeds.

A file of conversations with questions and evidence, such as LoCoMo's, scores one engine's retrieval
instead. With --server that is the engine selected there, in sessions that are deleted afterwards.

The command after -- starts the last engine, if that is not built in.

How a log is scored:
  Each recorded reply is a step. Tools and whole messages that repeat the start of the previous
  prompt cost 0.1 a token, other input 1.25, and a summary's output 5. Sending everything has the
  same cache and no window. The recorded replies' own output is in neither price.

  Names and lines come from the strings in a tool call's arguments, and only steps that used one
  count. An identifier has four or more characters, with an underscore, an inner capital, or a
  digit after a letter. A path has a slash, or ends like a file's name. Either must be in the
  prompt as whole words. A line has 20 or more characters, without the space around it. User
  messages are all that the agent sent in that role, of up to 2,000 characters. With several
  logs, the total adds up the counts, so a long session weighs more. --json gives the counts.

How a log is played:
  Budgets, repairs and compaction are as in a gateway, and background work ends before the next
  step. The client keeps its whole history, without the log's own compactions, system prompt or
  reasoning. Its tools are declared by name alone. An engine's tools count as cost, and are never
  called. A summary is a placeholder of up to a quarter of its input and 2,000 tokens.

  A step that is refused as too large costs nothing and holds nothing, with a warning. A log with
  no step is skipped, unless all are. An engine's failure stops the run. --one-turn drops the
  user's messages after the first reply, and joins the replies that then meet.

How questions are scored:
  Each line has "messages" and "questions". A message is in OpenAI's shape or the engine's, and
  may have an id, a name, and a timestamp in milliseconds or ISO 8601. A question has "question",
  "evidence" and perhaps "category". Evidence names messages by id, or by index if they have none.
  It counts if its whole text, with any tool call's arguments, is in the context. Evidence with
  neither, and LoCoMo's unanswerable questions, are skipped.

  RECALL       that share of a question's evidence, averaged over the questions
  POOLED       that share of all the evidence
  MEAN TOKENS  the size of the context, with all framing
  CACHEABLE    over each conversation's last 20 turns, the tokens that repeat the previous prefix
  ASSEMBLE     the median time of the whole HTTP request`,
		Example: "  pipeline eval ~/.claude/projects/*/*.jsonl\n  pipeline eval session.jsonl --engine recall,mine -- ./my-engine\n" +
			"  pipeline eval locomo10.json --engine recall --budget 2000,4000",
	}
	e := &evaluation{client: newClient(cmd), logFlags: pflag.NewFlagSet("logs", pflag.ContinueOnError), limits: turn.DefaultLimits}
	e.limits.Window = evalWindow
	node.LimitFlags(e.logFlags, &e.limits)
	e.logFlags.Lookup("context-window").Usage = "the model's window, in tokens"
	e.logFlags.BoolVar(&e.oneTurn, "one-turn", false, "play each log as one long turn, without the user's later messages")
	e.logFlags.StringVar(&e.conversation, "conversation", "", "in a file of several conversations, the `id` or number of the one to play")
	cmd.Flags().AddFlagSet(e.logFlags)
	cmd.Flags().StringSliceVar(&e.engines, "engine", nil, "`ids` of the engines (default: legacy,recall for logs, and recall for questions)")
	cmd.Flags().IntSliceVar(&e.budgets, "budget", []int{2000, 4000}, "for questions, token budgets for the context, with all framing")
	cmd.MarkFlagsMutuallyExclusive("engine", "server")
	cmd.RunE = e.run
	return cmd
}

func (e *evaluation) run(cmd *cobra.Command, paths []string) (err error) {
	if dash := cmd.ArgsLenAtDash(); dash > 0 {
		paths, e.command = paths[:dash], paths[dash:]
	}
	if err := e.check(cmd, paths); err != nil {
		return err
	}
	inputs := make([]eval.Input, len(paths))
	for i, path := range paths {
		// A log without messages has no step either, which is dealt with when it is played.
		if inputs[i], err = e.read(cmd, path); err != nil && !errors.Is(err, importer.ErrNoMessages) {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	switch questions := slices.IndexFunc(inputs, func(in eval.Input) bool { return in.Conversations != nil }); {
	case questions >= 0 && len(paths) > 1:
		return fmt.Errorf("%s has questions, so it is scored by itself", paths[questions])
	case questions >= 0:
		return e.scoreQuestions(cmd, inputs[0].Conversations)
	case cmd.Flags().Changed("budget"), cmd.Flags().Changed("server"):
		return errors.New("--budget and --server are for a file with questions. A log is played in this process, with --context-window")
	case len(e.engines) == 0:
		e.engines = []string{engine.LegacyID, recall.ID}
	}
	return e.measureLogs(cmd, paths, inputs)
}

func (e *evaluation) check(cmd *cobra.Command, paths []string) error {
	if err := takesBetween(1, math.MaxInt)(cmd, paths); err != nil {
		return err
	}
	for _, id := range e.engines {
		if err := protocol.CheckID(id); err != nil {
			return fmt.Errorf("--engine: %w", err)
		}
	}
	if len(e.command) > 0 {
		if _, err := exec.LookPath(e.command[0]); err != nil {
			return fmt.Errorf("the engine's command cannot be run: %w", err)
		}
	}
	return nil
}

func (e *evaluation) read(cmd *cobra.Command, path string) (eval.Input, error) {
	file, err := openInput(cmd, path)
	if err != nil {
		return eval.Input{}, err
	}
	defer file.Close()
	in, err := eval.ReadInput(file, e.conversation)
	for _, warning := range in.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", oneLine(path+": "+warning))
	}
	return in, err
}
