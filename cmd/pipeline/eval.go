package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/tools/eval"
)

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "eval FILE [-- COMMAND...]", Short: "Score an engine's retrieval on conversations with questions and evidence",
		Long: `Score an engine's retrieval on conversations with questions and evidence.

Each conversation is committed turn by turn, and a context is assembled for each question.
Recall is the share of its evidence messages that are there, word for word.

It runs a gateway of its own in a temporary folder, with the offline model. An engine that
is not built in is the command after --. With --server it scores the engine that is selected
there instead, in sessions that it deletes afterwards.`,
		Example: "  pipeline eval locomo10.json --engine recall --budget 2000,4000",
	}
	c := newClient(cmd)
	id := cmd.Flags().String("engine", "recall", "`id` of the engine")
	budgets := cmd.Flags().IntSlice("budget", []int{2000, 4000}, "token budgets for the context, with all framing")
	cmd.MarkFlagsMutuallyExclusive("engine", "server")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var command []string
		if cmd.ArgsLenAtDash() == 1 && !cmd.Flags().Changed("server") {
			args, command = args[:1], args[1:]
		}
		if err := takes(1)(cmd, args); err != nil {
			return err
		}
		if len(*budgets) == 0 || slices.Min(*budgets) < 1 {
			return errors.New("--budget must be one or more numbers of tokens, from 1 up")
		}
		if len(command) > 0 {
			if _, err := exec.LookPath(command[0]); err != nil {
				return fmt.Errorf("the engine's command cannot be run: %w", err)
			}
		}
		conversations, err := readConversations(cmd, args[0])
		if err != nil {
			return err
		}
		if !cmd.Flags().Changed("server") {
			stop, err := c.useScratch(cmd, *id, command)
			if err != nil {
				return err
			}
			defer func() { _ = stop() }() // its folder goes anyway
		}
		return c.evaluate(cmd, conversations, *budgets)
	}
	return cmd
}

func readConversations(cmd *cobra.Command, path string) ([]eval.Conversation, error) {
	file, err := openInput(cmd, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return eval.Read(file)
}

func (c *client) evaluate(cmd *cobra.Command, conversations []eval.Conversation, budgets []int) error {
	bar := newBar("Scoring", int64(len(conversations)), false)
	run, session := eval.NewRun(budgets...), &evalSession{client: c}
	for _, conversation := range conversations {
		session.key = "eval-" + rand.Text()
		err := run.Play(cmd.Context(), session, conversation)
		_, _ = call[engine.JSON](context.WithoutCancel(cmd.Context()), c, http.MethodDelete, sessionPath(session.key, ""), nil) // it may never have been made
		if _ = bar.Add(1); err != nil {
			return fmt.Errorf("conversation %s: %w", conversation.ID, err)
		}
	}
	scores := run.Scores()
	if scores[0].Questions == 0 {
		return errors.New("no question names any evidence, so there is nothing to score")
	}
	return c.print(cmd, map[string]any{"engine": session.engine, "conversations": len(conversations), "scores": scores}, scoreRows(session.engine, scores)...)
}

func scoreRows(id string, scores []eval.Score) [][]any {
	percent := func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
	rows := [][]any{{"ENGINE", "BUDGET", "QUESTIONS", "RECALL", "POOLED", "MEAN TOKENS", "CACHEABLE", "ASSEMBLE", "BY CATEGORY"}}
	for _, s := range scores {
		var categories []string
		for _, name := range slices.Sorted(maps.Keys(s.ByCategory)) {
			categories = append(categories, name+": "+percent(s.ByCategory[name]))
		}
		rows = append(rows, []any{
			id, s.Budget, s.Questions, percent(s.Recall), percent(s.PooledRecall), s.MeanTokens,
			percent(s.CacheablePrefix), fmt.Sprintf("%.1f ms", s.MedianMillis), cmp.Or(strings.Join(categories, "  "), "-"),
		})
	}
	return rows
}

// evalSession is an [eval.Session] through the routes for hosts.
type evalSession struct {
	*client
	key, engine string
}

func (s *evalSession) Commit(ctx context.Context, key string, turn []engine.Message) error {
	_, err := call[engine.JSON](ctx, s.client, http.MethodPost, sessionPath(s.key, "/turns"), map[string]any{"advancementKey": key, "messages": turn})
	return err
}

func (s *evalSession) Assemble(ctx context.Context, prompt string, budget int) ([]engine.Message, error) {
	resp, err := s.send(ctx, http.MethodPost, sessionPath(s.key, "/assemble"), map[string]any{"prompt": prompt, "tokenBudget": budget})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if why := resp.Header.Get("X-Context-Degraded"); why != "" {
		return nil, fmt.Errorf("legacy stood in, so the score would not be the engine's: %s", why)
	}
	s.engine = resp.Header.Get("X-Context-Engine")
	var result struct {
		Messages             []engine.Message `json:"messages"`
		SystemPromptAddition string           `json:"systemPromptAddition"`
	}
	if err = json.NewDecoder(resp.Body).Decode(&result); result.SystemPromptAddition != "" {
		result.Messages = slices.Insert(result.Messages, 0, engine.NewMessage(engine.RoleUser, result.SystemPromptAddition))
	}
	return result.Messages, err
}
