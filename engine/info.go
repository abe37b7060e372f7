package engine

// LegacyID is the id of the built-in default engine. No other engine may use it.
const LegacyID = "legacy"

// Slot is a place that one plugin at a time fills.
type Slot string

// The slots.
const (
	SlotContextEngine Slot = "contextEngine"
	SlotMemory        Slot = "memory"
)

// Info is what an engine or a memory plugin declares about itself.
type Info struct {
	// ID has 1 to 64 letters, digits, hyphens and underscores. Name is required too.
	ID      string `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	// OwnsCompaction switches off the host's automatic compaction and its
	// overflow precheck.
	OwnsCompaction bool `json:"ownsCompaction,omitempty"`
	// ShapesOpenTurn asks for the finished steps of the current turn in [AssembleParams.Messages].
	ShapesOpenTurn bool `json:"shapesOpenTurn,omitempty"`
	// Tools are offered to the model beside the client's. The engine must be a [ToolCaller].
	Tools []Tool `json:"tools,omitempty"`
	// TranscriptSemantics must be [DurableTurns] for the engine to serve turns.
	TranscriptSemantics TranscriptSemantics `json:"transcriptSemantics,omitzero"`
	TurnMaintenanceMode MaintenanceMode     `json:"turnMaintenanceMode,omitempty"`
	// AcceptedHostParams lists the host fields that calls may carry. Nil means all,
	// and an empty list none.
	AcceptedHostParams []HostParam `json:"acceptedHostParams,omitzero"`
	// HostRequirements makes an operation fail on a backend that lacks what it needs.
	HostRequirements map[Operation]HostRequirement `json:"hostRequirements,omitempty"`
}

// TranscriptSemantics names the guarantees that an engine keeps.
type TranscriptSemantics struct {
	CurrentTurnFence           string `json:"currentTurnFence,omitempty"`
	TurnAdvancementIdempotency string `json:"turnAdvancementIdempotency,omitempty"`
}

// DurableTurns returns the semantics of an engine that assembles only from what
// came before the current turn, and commits a turn atomically and idempotently.
func DurableTurns() TranscriptSemantics {
	return TranscriptSemantics{
		CurrentTurnFence:           "before-current-turn-entry-v1",
		TurnAdvancementIdempotency: "atomic-idempotent-v1",
	}
}

// MaintenanceMode says whether a reply waits for [Maintainer.Maintain].
type MaintenanceMode string

const (
	// Foreground is the default. It makes the reply wait.
	Foreground MaintenanceMode = "foreground"
	// Background runs it beside the session's other calls, under a lease.
	Background MaintenanceMode = "background"
)

// Operation is something that a user asks of the host.
type Operation string

// The operations that can have requirements.
const (
	OperationAgentRun      Operation = "agent-run"
	OperationManualCompact Operation = "manual-compact"
	OperationSubagentSpawn Operation = "subagent-spawn"
)

// Capability is something that a backend lets the host do for an engine.
type Capability string

// The capabilities.
const (
	CanBootstrap     Capability = "bootstrap"
	CanAssemble      Capability = "assemble-before-prompt"
	CanAfterTurn     Capability = "after-turn"
	CanMaintain      Capability = "maintain"
	CanCompact       Capability = "compact"
	CanComplete      Capability = "runtime-llm-complete"
	CanProjectThread Capability = "thread-bootstrap-projection"
)

// HostRequirement is what an engine needs for one operation.
type HostRequirement struct {
	RequiredCapabilities []Capability `json:"requiredCapabilities"`
	// UnsupportedMessage is added to the error that the user gets.
	UnsupportedMessage string `json:"unsupportedMessage,omitempty"`
}
