package whatif_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/legacy"
)

// busy uses all of the contract: it shortens tool results, asks the model, and adds to the prompt.
type busy struct {
	legacy.Engine
	queues bool
	// calls and topic need no lock, since an engine has one call of a session at a time.
	calls []string
	topic string
}

func (*busy) Info() engine.Info {
	return engine.Info{ID: "busy", Name: "Busy", TranscriptSemantics: engine.DurableTurns()}
}

func (b *busy) Bootstrap(context.Context, engine.BootstrapParams) (engine.BootstrapResult, error) {
	b.calls = append(b.calls, "bootstrap")
	return engine.BootstrapResult{}, nil
}

func (b *busy) IngestBatch(_ context.Context, p engine.IngestBatchParams) (engine.IngestBatchResult, error) {
	b.calls = append(b.calls, fmt.Sprint("ingest ", p.Messages[0].ID))
	return engine.IngestBatchResult{}, nil
}

func (b *busy) CommitTurn(_ context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	b.calls = append(b.calls, fmt.Sprint("commitTurn ", p.Admission, p.Terminal))
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}

func (b *busy) AfterTurn(ctx context.Context, p engine.AfterTurnParams) (engine.AfterTurnResult, error) {
	b.calls = append(b.calls, fmt.Sprint("afterTurn ", p.PrePromptMessageCount, p.TokenBudget, *p.RuntimeContext, *p.RuntimeSettings))
	question := engine.NewMessage(engine.RoleUser, fmt.Sprint("What are these about? ", len(p.Messages)))
	answer, err := p.Runtime.Complete(ctx, engine.CompleteRequest{Messages: []engine.Message{question}})
	b.topic = answer.Text
	return engine.AfterTurnResult{QueueCompaction: b.queues && len(p.Messages) == 2}, err
}

func (b *busy) Maintain(ctx context.Context, p engine.MaintainParams) (engine.MaintainResult, error) {
	b.calls = append(b.calls, "maintain")
	page, err := p.Runtime.ReadTranscript(ctx, engine.ReadRequest{})
	var shorter []engine.Replacement
	for _, e := range page.Entries[:max(0, len(page.Entries)-4)] {
		if e.Role == engine.RoleToolResult && e.Tokens > 350 {
			e.Content = []engine.Block{engine.Text(words("page", 300))}
			shorter = append(shorter, engine.Replacement{EntryID: e.ID, Message: e.Message})
		}
	}
	result, refused := p.Runtime.RewriteTranscriptEntries(ctx, engine.RewriteRequest{Replacements: shorter})
	if errors.Is(refused, engine.ErrRewriteRefused) {
		refused = nil
	}
	return result, cmp.Or(err, refused)
}

func (b *busy) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	b.calls = append(b.calls, fmt.Sprint("assemble ", len(p.Messages), p.TokenBudget, p.Prompt, p.AvailableTools, p.SessionKey))
	return engine.AssembleResult{Messages: p.Messages, SystemPromptAddition: b.topic}, nil
}

func TestTheEngineGetsTheCallsThatAGatewayMakes(t *testing.T) {
	t.Parallel()
	live, again := &busy{}, &busy{}
	g, s := start(t, 3000, tn.Options{Engines: []engine.Engine{live}, Flags: []string{"--engine=busy"}})
	converse(s, 8)
	log := export(s)
	g.Stop()
	rerun(t, log, again, 0)
	assert.Equal(t, live.calls, again.calls)
}

// assembler is an engine that only assembles.
type assembler struct {
	busy
	assemble func(engine.AssembleParams) (engine.AssembleResult, error)
}

func (a *assembler) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	return a.assemble(p)
}

func TestWhatAnotherEngineDoes(t *testing.T) {
	t.Parallel()
	_, s := start(t, 3000, tn.Options{})
	s.Say("one \x1b[2J\nline")
	s.Say(words("same", 30) + " until here")
	s.Say("three")
	log, ids := export(s), s.List(s.Path("/messages"))
	with := func(assemble func(engine.AssembleParams) (engine.AssembleResult, error)) (outcome, error) {
		return try(t, log, "", &assembler{assemble: assemble}, 0, nil)
	}

	o, err := with(func(p engine.AssembleParams) (r engine.AssembleResult, _ error) {
		assert.NotEqual(t, s.State().Get("id").Str, p.SessionID)
		if len(p.Messages) == 4 {
			changed := p.Messages[2]
			changed.Content = []engine.Block{engine.Text(words("same", 30) + " until there")}
			r = engine.AssembleResult{Messages: []engine.Entry{changed, p.Messages[3], p.Messages[1]}, SystemPromptAddition: "Mind this."}
		}
		return r, nil
	})
	require.NoError(t, err)
	text := o.rows[2].String()
	assert.Contains(t, text, fmt.Sprintf(`missing    %s user "one \x1b[2J\nline"`, ids[0].Get("id").Str))
	assert.Contains(t, text, `extra      systemPromptAddition "Mind this."`)
	assert.Contains(t, text, fmt.Sprintf(`different  %s user "…same same until here" is now "…same same until there"`, ids[2].Get("id").Str))
	assert.Contains(t, text, fmt.Sprintf(`different  %s assistant "Reply to message 1.", moved`, ids[1].Get("id").Str))
	assert.Contains(t, text, "no recorded answer fits the engine's model call")

	o, err = with(func(p engine.AssembleParams) (r engine.AssembleResult, err error) {
		if p.Prompt == "three" {
			err = errors.New("out of cheese")
		}
		return r, err
	})
	require.ErrorContains(t, err, "the engine busy failed in assemble: out of cheese")
	assert.Len(t, o.rows, 2)

	o, err = with(func(engine.AssembleParams) (engine.AssembleResult, error) {
		return engine.AssembleResult{SystemPromptAddition: words("much", 4000)}, nil
	})
	require.NoError(t, err)
	assert.Equal(t, 3, o.Refused)
	assert.Contains(t, o.text, "did not compact it")
}
