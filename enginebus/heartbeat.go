package enginebus

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

const (
	heartbeatEvery    = time.Second
	maxHeartbeatBytes = 16 << 10
)

// declaration is what a plugin says of itself.
type declaration struct {
	Slot    engine.Slot `json:"slot"`
	Info    engine.Info `json:"info"`
	Methods []Method    `json:"methods"`
}

// heartbeat is a worker's registration. It is sent again and again, so a host that
// starts later needs nothing else.
type heartbeat struct {
	Version int `json:"v"`
	// Worker is new for each process.
	Worker string      `json:"worker"`
	State  workerState `json:"state,omitempty"`
	declaration
	// Error says that the plugin could not be made.
	Error string `json:"error,omitempty"`
}

// workerState is empty for a worker that takes calls.
type workerState string

const (
	stateDraining workerState = "draining"
	stateGone     workerState = "gone"
)

// welcome is a host's answer to a heartbeat: the worker's queue is open.
type welcome struct {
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

func (d declaration) validate() error {
	errs := []error{
		CheckID(d.Info.ID), isName("name", d.Info.Name), isName("version", d.Info.Version),
		oneOf("slot", d.Slot, engine.SlotContextEngine, engine.SlotMemory),
		oneOf("turnMaintenanceMode", d.Info.TurnMaintenanceMode, "", engine.Foreground, engine.Background),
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
		errs = append(errs, oneOf("hostRequirements", operation, engine.OperationAgentRun, engine.OperationManualCompact, engine.OperationSubagentSpawn))
	}
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("invalid registration: %w", err)
	}
	return nil
}
