package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

func checkRegistration(_ context.Context, t *trial) error {
	if err := t.client.Problem(); err != nil {
		return fmt.Errorf("%w. A host makes no call to it until that is mended", err)
	}
	return nil
}

func checkSemantics(_ context.Context, t *trial) error {
	info, want := t.client.Info(), engine.DurableTurns()
	if info.ID == engine.LegacyID {
		return skip("legacy's only state is the host's transcript")
	}
	var faults []string
	if got := info.TranscriptSemantics.CurrentTurnFence; got != want.CurrentTurnFence {
		faults = append(faults, fmt.Sprintf("transcriptSemantics.currentTurnFence is %.80q and must be %q", got, want.CurrentTurnFence))
	}
	if got := info.TranscriptSemantics.TurnAdvancementIdempotency; got != want.TurnAdvancementIdempotency {
		faults = append(faults, fmt.Sprintf("transcriptSemantics.turnAdvancementIdempotency is %.80q and must be %q", got, want.TurnAdvancementIdempotency))
	}
	if !t.client.Has(protocol.CommitTurn) {
		faults = append(faults, "it has no commitTurn method")
	}
	if faults == nil {
		return nil
	}
	return fmt.Errorf("%s. Legacy would serve every turn in its place. "+
		"In Go, set Info.TranscriptSemantics to engine.DurableTurns() and implement engine.TurnCommitter", strings.Join(faults, "; "))
}

var hostFields = []engine.HostParam{
	engine.ParamSessionKey, engine.ParamPrompt, engine.ParamRuntimeSettings,
	engine.ParamSessionTarget, engine.ParamRuntimeContext, engine.ParamAbortSignal,
}

// checkHostFields finds the field that a failing engine lacks. Every other check
// also sends only the declared ones, but cannot say that this is the cause.
func checkHostFields(ctx context.Context, t *trial) error {
	try := func(fields []engine.HostParam) error {
		s := t.session()
		s.accepted = fields
		if err := s.play(ctx, 2); err != nil {
			return err
		}
		_, err := s.compact(ctx, turnBudget, true)
		return err
	}
	declared := t.client.Info().AcceptedHostParams
	err := try(declared)
	if err == nil || declared == nil || try(hostFields) != nil {
		return err
	}
	var needed []engine.HostParam
	for i, field := range hostFields {
		if !slices.Contains(declared, field) && try(slices.Concat(hostFields[:i], hostFields[i+1:])) != nil {
			needed = append(needed, field)
		}
	}
	if needed == nil {
		return fmt.Errorf("with only the host fields %q, %w. It works with all of them: leave acceptedHostParams out", declared, err)
	}
	return fmt.Errorf("with only the host fields %q, %w. Add %q to acceptedHostParams, or do without", declared, err, needed)
}
