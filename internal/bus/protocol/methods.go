package protocol

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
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
	CallTool              Method = "callTool"
	Search                Method = "search"
)

// Methods gives the lifecycle point whose subject carries each method, and the
// members that its result must have.
var Methods = map[Method]struct {
	Point    string
	Required []string
}{
	Bootstrap:             {Point: "bootstrap"},
	Ingest:                {Point: "ingest"},
	IngestBatch:           {Point: "ingest"},
	Assemble:              {"assemble", []string{"messages", "estimatedTokens"}},
	Compact:               {"compact", []string{"ok", "compacted"}},
	CommitTurn:            {"commit-turn", []string{"status"}},
	AfterTurn:             {Point: "after-turn"},
	Maintain:              {Point: "maintain"},
	PrepareSubagentSpawn:  {Point: "subagent-spawn"},
	RollbackSubagentSpawn: {Point: "subagent-spawn"},
	OnSubagentEnded:       {Point: "subagent-ended"},
	OnSessionDeleted:      {Point: "session-deleted"},
	CallTool:              {"call-tool", []string{"content"}},
	Search:                {Point: "search"},
}

// PointsOf passes over methods that only a later release knows.
func PointsOf(list []Method) (points []string) {
	for _, m := range list {
		if point := Methods[m].Point; point != "" && !slices.Contains(points, point) {
			points = append(points, point)
		}
	}
	return points
}

// OneOf refuses a value that is not allowed.
func OneOf[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%q is %.40q, which is not one of %q", field, value, slices.DeleteFunc(allowed, func(v T) bool { return v == "" }))
}

// maxNameBytes bounds a name, since names go into the log.
const maxNameBytes = 128

// IsName refuses a value that is too long for a name, or is not one line.
func IsName(field, value string) error {
	if len(value) > maxNameBytes || strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("%q must be one line of at most %d bytes", field, maxNameBytes)
	}
	return nil
}
