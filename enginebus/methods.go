package enginebus

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/turnpipe/turnpipe/engine"
)

// Method is the name of a plugin's method on the wire.
type Method string

// The methods of the contract. Search is a memory plugin's, and the rest an engine's.
const (
	Bootstrap             Method = "bootstrap"
	Ingest                Method = "ingest"
	IngestBatch           Method = "ingestBatch"
	Assemble              Method = "assemble"
	Compact               Method = "compact"
	CommitTurn            Method = "commitTurn"
	AfterTurn             Method = "afterTurn"
	Maintain              Method = "maintain"
	PrepareSubagentSpawn  Method = "prepareSubagentSpawn"
	RollbackSubagentSpawn Method = "rollbackSubagentSpawn"
	OnSubagentEnded       Method = "onSubagentEnded"
	OnSessionDeleted      Method = "onSessionDeleted"
	Search                Method = "search"
)

// methods gives the lifecycle point whose subject carries each method, and the
// members that its result must have.
var methods = map[Method]struct {
	point    string
	required []string
}{
	Bootstrap:             {point: "bootstrap"},
	Ingest:                {point: "ingest"},
	IngestBatch:           {point: "ingest"},
	Assemble:              {"assemble", []string{"messages", "estimatedTokens"}},
	Compact:               {"compact", []string{"ok", "compacted"}},
	CommitTurn:            {"commit-turn", []string{"status"}},
	AfterTurn:             {point: "after-turn"},
	Maintain:              {point: "maintain"},
	PrepareSubagentSpawn:  {point: "subagent-spawn"},
	RollbackSubagentSpawn: {point: "subagent-spawn"},
	OnSubagentEnded:       {point: "subagent-ended"},
	OnSessionDeleted:      {point: "session-deleted"},
	Search:                {point: "search"},
}

// pointsOf passes over methods that only a later release knows.
func pointsOf(list []Method) (points []string) {
	for _, m := range list {
		if point := methods[m].point; point != "" && !slices.Contains(points, point) {
			points = append(points, point)
		}
	}
	return points
}

// Bounds on the parts of results that go into the log.
const (
	maxNameBytes     = 128
	maxRollbackBytes = 4 << 10
)

func decodeResult(method Method, text []byte, result any) error {
	if err := decodeAnswer(text, result, methods[method].required...); err != nil {
		return err
	}
	return invalid(checkResult(result))
}

// checkResult refuses values that the result's types let through.
func checkResult(result any) error {
	switch r := result.(type) {
	case *assembled:
		return errors.Join(
			oneOf("promptAuthority", r.PromptAuthority, "", engine.AuthorityAssembled, engine.AuthorityPreassembly),
			oneOf("contextProjection.mode", r.ContextProjection.Mode, "", engine.ProjectPerTurn, engine.ProjectThreadBootstrap),
			isName("contextProjection.epoch", r.ContextProjection.Epoch),
			isName("contextProjection.fingerprint", r.ContextProjection.Fingerprint))
	case *engine.CommitTurnResult:
		return oneOf("status", r.Status, engine.Committed, engine.Duplicate)
	case *engine.CompactResult:
		if r.Result != nil {
			return isName("result.sessionId", r.Result.SessionID)
		}
	case *engine.SubagentPreparation:
		if len(r.Rollback) > maxRollbackBytes {
			return fmt.Errorf(`"rollback" is longer than %d bytes`, maxRollbackBytes)
		}
	}
	return nil
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%q is %.40q, which is not one of %q", field, value, slices.DeleteFunc(allowed, func(v T) bool { return v == "" }))
}

func isName(field, value string) error {
	if len(value) > maxNameBytes || strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("%q must be one line of at most %d bytes", field, maxNameBytes)
	}
	return nil
}
