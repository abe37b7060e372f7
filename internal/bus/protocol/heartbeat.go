package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// How often a worker sends a heartbeat, and how large one may be.
const (
	HeartbeatEvery    = time.Second
	MaxHeartbeatBytes = 64 << 10
)

// Declaration is what a plugin says of itself.
type Declaration struct {
	Slot    engine.Slot `json:"slot"`
	Info    engine.Info `json:"info"`
	Methods []Method    `json:"methods"`
}

// Heartbeat is a worker's registration. It is sent again and again, so a host that
// starts later needs nothing else.
type Heartbeat struct {
	Version int `json:"v"`
	// Worker is new for each process.
	Worker string      `json:"worker"`
	State  WorkerState `json:"state,omitempty"`
	Declaration
	// Error says that the plugin could not be made.
	Error string `json:"error,omitempty"`
}

// WorkerState is empty for a worker that takes calls.
type WorkerState string

// The states of a worker that is leaving.
const (
	StateDraining WorkerState = "draining"
	StateGone     WorkerState = "gone"
)

// Welcome is a host's answer to a heartbeat: the worker's queue is open.
type Welcome struct {
	// Time is the host's, in Unix milliseconds, since deadlines are by its clock.
	Time int64 `json:"time"`
}

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// CheckID refuses what cannot be a plugin's id.
func CheckID(id string) error {
	if !validID.MatchString(id) {
		return fmt.Errorf("the id %.80q must have 1 to 64 letters, digits, hyphens and underscores, and start with a letter or digit", id)
	}
	return nil
}

var requiredMethods = map[engine.Slot][]Method{
	engine.SlotContextEngine: {Ingest, Assemble, Compact},
	engine.SlotMemory:        {Search},
}

// Validate returns why a host would refuse the plugin.
func (d Declaration) Validate() error {
	errs := []error{
		CheckID(d.Info.ID), IsName("name", d.Info.Name), IsName("version", d.Info.Version),
		OneOf("slot", d.Slot, engine.SlotContextEngine, engine.SlotMemory),
		OneOf("turnMaintenanceMode", d.Info.TurnMaintenanceMode, "", engine.Foreground, engine.Background),
	}
	if d.Info.Name == "" {
		errs = append(errs, errors.New(`it has no "name"`))
	}
	for _, m := range requiredMethods[d.Slot] {
		if !slices.Contains(d.Methods, m) {
			errs = append(errs, fmt.Errorf("it lacks the required method %q", m))
		}
	}
	for operation := range d.Info.HostRequirements {
		errs = append(errs, OneOf("hostRequirements", operation, engine.OperationAgentRun, engine.OperationManualCompact, engine.OperationSubagentSpawn))
	}
	if err := cmp.Or(append(errs, d.checkTools())...); err != nil {
		return fmt.Errorf("invalid registration: %w", err)
	}
	return nil
}

// validToolName is what every provider takes.
var validToolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// checkTools refuses a tool that would make a provider refuse every prompt.
func (d Declaration) checkTools() error {
	if len(d.Info.Tools) > 0 && !slices.Contains(d.Methods, CallTool) {
		return fmt.Errorf("it has tools, and lacks the method %q", CallTool)
	}
	named := map[string]bool{}
	for _, tool := range d.Info.Tools {
		switch {
		case !validToolName.MatchString(tool.Name):
			return fmt.Errorf("the tool name %.80q must have 1 to 64 letters, digits, hyphens and underscores", tool.Name)
		case named[tool.Name]:
			return fmt.Errorf("it has two tools named %q", tool.Name)
		case tool.Parameters != "" && tool.Parameters.Get("type") != `"object"`:
			return fmt.Errorf(`the parameters of the tool %q must be a JSON Schema with "type": "object"`, tool.Name)
		}
		named[tool.Name] = true
	}
	return nil
}
