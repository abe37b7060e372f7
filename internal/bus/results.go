package bus

import (
	"errors"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"

	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// maxAddedMessages bounds how much longer than its context a result may be.
const maxAddedMessages = 10_000

// maxRollbackBytes bounds a part of a result that goes into the log.
const maxRollbackBytes = 4 << 10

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
			result.Messages = append(result.Messages, tokens.Entry(*r.Message))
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
