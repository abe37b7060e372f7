package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// session plays the host's part in one conversation.
type session struct {
	client *bus.Client
	// ids ends with the id that calls carry. A compaction may name a successor.
	ids      []string
	key      string
	accepted []engine.HostParam
	log      *sessionLog

	// topic is in each entry that is made from now on.
	topic string
	turns int
	// open holds the finished part of the open turn, for an engine that shapes that.
	open []engine.Entry
	// met says that the engine has had its chance to bootstrap.
	met bool

	// twice delivers every call twice.
	twice bool
	// maintenanceHeld leaves maintain out, as when requests merge into a run under way.
	maintenanceHeld bool
	// duringMaintenance, if set, runs when maintain calls the model.
	duringMaintenance func(context.Context)
}

func (s *session) contextTokens() int { return engine.TotalTokens(s.log.context().Entries) }

// play has the engine serve that many turns.
func (s *session) play(ctx context.Context, turns int) error {
	for range turns {
		if err := s.serve(ctx, s.nextTurn(), s.commit); err != nil {
			return err
		}
	}
	return nil
}

// serve makes the calls of one turn in the contract's order, and leaves the commit to commit.
func (s *session) serve(ctx context.Context, turn []engine.Entry, commit func(context.Context, engine.CommitTurnParams) error) error {
	// An engine may decline a turn with ErrFence. It is owed the commit all the same.
	if _, err := s.assemble(ctx, turnBudget, turn[0].Text()); err != nil && !errors.Is(err, engine.ErrFence) {
		return err
	}
	return s.finish(ctx, turn, commit)
}

// finish accepts a turn, and makes the calls that follow that.
func (s *session) finish(ctx context.Context, turn []engine.Entry, commit func(context.Context, engine.CommitTurnParams) error) error {
	admission, terminal := s.log.accept(turn)
	if err := s.ingest(ctx, turn); err != nil {
		return err
	}
	if s.client.Has(protocol.CommitTurn) {
		err := commit(ctx, engine.CommitTurnParams{
			Call: s.described(turnBudget), AdvancementKey: rand.Text(), Admission: admission, Terminal: terminal, Messages: turn,
		})
		if err != nil {
			return err
		}
	}
	if err := s.afterTurn(ctx, len(turn)); err != nil {
		return err
	}
	return s.maintain(ctx)
}

// meet bootstraps the engine, the first time.
func (s *session) meet(ctx context.Context) error {
	if s.met || !s.client.Has(protocol.Bootstrap) {
		return nil
	}
	s.met = true
	req := s.request(protocol.Bootstrap, engine.BootstrapParams{Call: s.described(turnBudget)})
	if _, err := send[engine.BootstrapResult](ctx, s, req); err != nil {
		return err
	}
	return s.maintain(ctx)
}

func (s *session) assemble(ctx context.Context, budget int, prompt string) (engine.AssembleResult, error) {
	if err := s.meet(ctx); err != nil {
		return engine.AssembleResult{}, err
	}
	params := engine.AssembleParams{
		Call: s.described(budget), TokenBudget: budget, WorkingTokens: budget, OpenTurnMessageCount: len(s.open),
		AvailableTools: []string{tool}, Model: model,
	}
	for _, own := range s.client.Info().Tools {
		params.AvailableTools = append(params.AvailableTools, own.Name)
	}
	if s.accepts(engine.ParamPrompt) {
		params.Prompt = prompt
	}
	req := s.request(protocol.Assemble, params)
	req.Context = s.contextWith(s.open)
	return send[engine.AssembleResult](ctx, s, req)
}

// contextWith adds entries of the open turn. That list has an id of its own, since they may never join the context.
func (s *session) contextWith(open []engine.Entry) *bus.Context {
	c := s.log.context()
	if len(open) > 0 {
		c.ID, c.Entries = c.ID+"+"+open[0].ID, append(c.Entries, open...)
	}
	return c
}

const openQuestion = "And where is my order now?"

// show returns what the model would be sent as history in a turn that is never accepted.
func (s *session) show(ctx context.Context, budget int) ([]engine.Entry, error) {
	result, err := s.assemble(ctx, budget, openQuestion)
	return sendable(result.Messages), err
}

func (s *session) ingest(ctx context.Context, turn []engine.Entry) error {
	if s.client.Has(protocol.IngestBatch) {
		_, err := send[engine.IngestBatchResult](ctx, s, s.request(protocol.IngestBatch, engine.IngestBatchParams{Call: s.keyed(), Messages: turn}))
		return err
	}
	for _, e := range turn {
		if _, err := send[engine.IngestResult](ctx, s, s.request(protocol.Ingest, engine.IngestParams{Call: s.keyed(), Message: e})); err != nil {
			return err
		}
	}
	return nil
}

// commit takes either status, so that a wrong one fails only the check that is about it.
func (s *session) commit(ctx context.Context, p engine.CommitTurnParams) error {
	_, err := s.commitStatus(ctx, p)
	return err
}

func (s *session) commitStatus(ctx context.Context, p engine.CommitTurnParams) (engine.CommitStatus, error) {
	result, err := send[engine.CommitTurnResult](ctx, s, s.request(protocol.CommitTurn, p))
	return result.Status, err
}

func (s *session) afterTurn(ctx context.Context, turnLength int) error {
	if !s.client.Has(protocol.AfterTurn) {
		return nil
	}
	after := s.log.context()
	req := s.request(protocol.AfterTurn, engine.AfterTurnParams{
		Call: s.described(turnBudget), PrePromptMessageCount: max(0, len(after.Entries)-turnLength), TokenBudget: turnBudget,
	})
	req.Context = after
	result, err := send[engine.AfterTurnResult](ctx, s, req)
	if err == nil && result.QueueCompaction {
		_, err = s.compact(ctx, turnBudget, false)
	}
	return err
}

// maintain waits even for background maintenance, which is one of the orders that a host allows.
func (s *session) maintain(ctx context.Context) error {
	if s.maintenanceHeld || !s.client.Has(protocol.Maintain) {
		return nil
	}
	_, err := send[engine.MaintainResult](ctx, s, s.maintenance())
	return err
}

func (s *session) maintenance() bus.Request {
	call := s.described(turnBudget)
	if call.RuntimeContext != nil {
		call.RuntimeContext.AllowDeferredCompactionExecution = s.client.Info().TurnMaintenanceMode == engine.Background
	}
	return s.request(protocol.Maintain, engine.MaintainParams{Call: call})
}

// compact records the engine's summary and adopts its successor id, if it gives them.
func (s *session) compact(ctx context.Context, budget int, force bool) (engine.CompactResult, error) {
	if err := s.meet(ctx); err != nil {
		return engine.CompactResult{}, err
	}
	params := engine.CompactParams{
		Call: s.described(budget), TokenBudget: budget, CurrentTokenCount: s.contextTokens(),
		CompactionTarget: engine.TargetBudget, Force: force,
	}
	params.AbortSignal = true // compact can always be cancelled
	result, err := send[engine.CompactResult](ctx, s, s.request(protocol.Compact, params))
	if err != nil || !result.OK || !result.Compacted {
		return result, err
	}
	if c := result.Result; c != nil {
		if c.Summary != "" {
			if err := s.log.record(*c); err != nil {
				return result, err
			}
		}
		if c.SessionID != "" && c.SessionID != s.id() {
			s.ids = append(s.ids, c.SessionID)
		}
	}
	return result, s.maintain(ctx)
}

// while says what a check was doing when err came about.
func while(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s, %w", doing, err)
}
