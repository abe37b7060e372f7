package bus

import (
	"errors"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"

	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// maxAddedMessages bounds how much longer than its context a result may be.
const maxAddedMessages = 10_000

// These bound the parts of a result that go into the log.
const (
	maxRollbackBytes = 4 << 10
	maxSources       = 1000
	maxReasonRunes   = 200
)

func decodeResult(method protocol.Method, text []byte, result any) error {
	if err := protocol.DecodeAnswer(text, result, protocol.Methods[method].Required...); err != nil {
		return err
	}
	return protocol.Invalid(checkResult(result))
}

// checkResult refuses values that the result's types let through.
func checkResult(result any) error {
	switch r := result.(type) {
	case *protocol.Assembled:
		return errors.Join(
			protocol.OneOf("promptAuthority", r.PromptAuthority, "", engine.AuthorityAssembled, engine.AuthorityPreassembly),
			protocol.OneOf("contextProjection.mode", r.ContextProjection.Mode, "", engine.ProjectPerTurn, engine.ProjectThreadBootstrap),
			protocol.IsName("contextProjection.epoch", r.ContextProjection.Epoch),
			protocol.IsName("contextProjection.fingerprint", r.ContextProjection.Fingerprint))
	case *engine.CommitTurnResult:
		return protocol.OneOf("status", r.Status, engine.Committed, engine.Duplicate)
	case *engine.CompactResult:
		if r.Result != nil {
			return protocol.IsName("result.sessionId", r.Result.SessionID)
		}
	case *engine.CallToolResult:
		for _, b := range r.Content {
			if err := protocol.OneOf("content.type", b.Type, engine.BlockText, engine.BlockImage); err != nil {
				return err
			}
		}
	case *engine.SubagentPreparation:
		if len(r.Rollback) > maxRollbackBytes {
			return fmt.Errorf(`"rollback" is longer than %d bytes`, maxRollbackBytes)
		}
	}
	return nil
}

// expand turns a plan back into messages, trusting nothing. The result may share context's memory.
func expand(a protocol.Assembled, context []engine.Entry, maxAddedBytes int) (engine.AssembleResult, error) {
	result := a.AssembleResult
	switch {
	case a.Messages == nil:
		return result, errors.New(`invalid result: it has no "messages" array`)
	case a.EstimatedTokens < 0:
		return result, errors.New(`invalid result: "estimatedTokens" is negative`)
	}
	// A result that only moves forward through the context cannot outgrow it. One
	// that goes back can repeat a large entry, so what it repeats is weighed.
	next := 0
	for i, r := range a.Messages {
		switch {
		case len(result.Messages)+max(r.Count, 1) > len(context)+maxAddedMessages:
			return result, fmt.Errorf("invalid result: it adds more than %d messages", maxAddedMessages)
		case r.Message != nil:
			made := tokens.Entry(*r.Message)
			made.Sources = knownSources(r.Sources)
			result.Messages = append(result.Messages, made)
		case r.From < 0 || r.Count < 1 || r.Count > len(context)-r.From:
			return result, fmt.Errorf("invalid result: messages[%d] is neither a message nor a range of the context's %d entries", i, len(context))
		case i == 0:
			result.Messages = context[r.From : r.From+r.Count : r.From+r.Count]
		default:
			result.Messages = append(result.Messages, context[r.From:r.From+r.Count]...)
		}
		if r.Message == nil {
			for j := r.From; j < min(next, r.From+r.Count); j++ {
				maxAddedBytes -= context[j].Size()
			}
			next = max(next, r.From+r.Count)
			if maxAddedBytes < 0 {
				return result, errors.New("invalid result: the entries that it repeats or reorders are past the size limit")
			}
		}
	}
	return result, nil
}

// knownSources keeps what can be shown. Sources only explain a prompt, so a bad one is no reason to lose it.
func knownSources(sources []engine.Source) (known []engine.Source) {
	for _, s := range sources[:min(len(sources), maxSources)] {
		isKnown := slices.Contains([]engine.Use{"", engine.Excerpted, engine.Recalled, engine.Folded}, s.Use)
		if isKnown && s.First != "" && protocol.IsName("", s.First+s.Last) == nil {
			s.Reason = fmt.Sprintf("%.*s", maxReasonRunes, s.Reason)
			known = append(known, s)
		}
	}
	return known
}
