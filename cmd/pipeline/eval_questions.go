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
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/tools/eval"
	"github.com/turnpipe/turnpipe/plugins/recall"
)

// scoreQuestions scores one engine's retrieval, on a gateway of its own unless --server names one.
func (e *evaluation) scoreQuestions(cmd *cobra.Command, conversations []eval.Conversation) error {
	var misplaced error
	e.logFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			misplaced = fmt.Errorf("--%s is for logs, and this file has questions", flag.Name)
		}
	})
	switch remote := cmd.Flags().Changed("server"); {
	case misplaced != nil:
		return misplaced
	case len(e.budgets) == 0 || slices.Min(e.budgets) < 1:
		return errors.New("--budget must be one or more numbers of tokens, from 1 up")
	case len(e.engines) > 1:
		return errors.New("questions are scored for one engine at a time")
	case remote && len(e.command) > 0:
		return errors.New("--server scores the engine that is selected there, so it takes no command")
	case remote:
		return e.evaluate(cmd, conversations, e.budgets)
	case len(e.engines) == 0:
		e.engines = []string{recall.ID}
	}
	stop, err := e.useScratch(cmd, e.engines[0], e.command)
	if err != nil {
		return err
	}
	defer func() { _ = stop() }() // its folder goes anyway
	return e.evaluate(cmd, conversations, e.budgets)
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
