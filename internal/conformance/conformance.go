// Package conformance checks that an engine keeps the contract, by calling it as a
// host would, on sessions of its own making.
//
// It touches no real session and calls no model: the transcript and the runtime
// are in memory.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
)

const (
	callTimeout = 20 * time.Second
	runTimeout  = 3 * time.Minute
	// cleanupTimeout is what deleting a check's sessions gets, even once the run has ended.
	cleanupTimeout = 5 * time.Second
)

// Report is the outcome of every check of one engine.
type Report struct {
	Engine string  `json:"engine"`
	OK     bool    `json:"ok"`
	Checks []Check `json:"checks"`
}

// Check is the outcome of one check.
type Check struct {
	// Rule is the id of the contract's rule, such as T3.
	Rule string `json:"rule"`
	Name string `json:"name"`
	// Status is passed, failed or skipped, and Detail says why unless it passed.
	Status string `json:"status"`
	Detail string `json:"detail,omitempty"`
}

// The statuses of a [Check].
const (
	Passed  = "passed"
	Failed  = "failed"
	Skipped = "skipped"
)

// Run makes every check. One that there is no time left for counts as failed.
func Run(ctx context.Context, c *bus.Client) Report {
	ctx, cancel := context.WithTimeoutCause(ctx, runTimeout, fmt.Errorf("the checks took more than %s in all", runTimeout))
	defer cancel()
	report := Report{Engine: c.Info().ID, OK: true}
	for _, each := range Cases(c.Slot()) {
		check := each.Run(ctx, c)
		report.Checks = append(report.Checks, check)
		report.OK = report.OK && check.Status != Failed
	}
	return report
}

// Case is a check that has yet to be made. No case depends on another.
type Case struct {
	Rule, Name string
	check      func(context.Context, *trial) error
}

const registration = "valid registration"

// Cases lists the checks for a plugin in that slot.
func Cases(slot engine.Slot) []Case {
	if slot == engine.SlotMemory {
		return []Case{
			{"P1", registration, checkRegistration},
			{"S4", "search", checkSearch},
		}
	}
	return []Case{
		{"P1", registration, checkRegistration},
		{"T1", "durable turns are declared", checkSemantics},
		{"P2", "the declared host fields are enough", checkHostFields},
		{"L2", "an empty session", checkEmptySession},
		{"L5", "a session that has a history", checkBootstrap},
		{"T3", "commits are idempotent", checkCommits},
		{"L6", "every call delivered twice", checkRedelivery},
		{"T5", "the current turn is left to the host", checkFence},
		{"L2", "assemble keeps to its budget", checkBudgets},
		{"L2", "the latest turn is remembered", checkLatestTurn},
		{"C5", "tool pairs stay together", checkToolPairs},
		{"C3", "compact makes the context smaller", checkCompaction},
		{"L6", "sessions stay apart", checkIsolation},
		{"T4", "abandoned text is forgotten", checkBranches},
		{"L1", "unknown roles, blocks and fields", checkUnknowns},
		{"M2", "turns go on during background maintenance", checkBackground},
		{"S6", "sub-agent hooks", checkSubagents},
		{"L7", "deleting a session", checkDeletion},
		{"X1", "its tools are declared well", withTools(checkToolDeclarations)},
		{"X2", "its tools answer", withTools(checkToolAnswers)},
		{"X2", "a tool call that comes again", withTools(checkToolRedelivery)},
		{"X4", "a tool call with bad arguments", withTools(checkBadArguments)},
		{"X2", "its tools keep to their session", withTools(checkToolLeaks)},
		{"X5", "the open turn is shaped", checkOpenTurn},
	}
}

// Run makes the check, and then has the engine delete the sessions that it used.
func (c Case) Run(ctx context.Context, client *bus.Client) Check {
	t := &trial{client: client}
	var err error
	switch {
	case client.Problem() != nil && c.Name != registration:
		err = skip("its registration was refused")
	case ctx.Err() != nil:
		err = fmt.Errorf("not checked: %w", context.Cause(ctx))
	default:
		err = c.check(ctx, t)
	}
	if cleanupErr := t.cleanUp(ctx); err == nil {
		err = cleanupErr
	}
	check := Check{Rule: c.Rule, Name: c.Name, Status: Passed}
	if err != nil {
		check.Status, check.Detail = Failed, err.Error()
	}
	if _, skipped := errors.AsType[skipError](err); skipped {
		check.Status = Skipped
	}
	return check
}

// skipError says why a check does not apply to an engine.
type skipError string

func (e skipError) Error() string { return string(e) }

func skip(format string, args ...any) error { return skipError(fmt.Sprintf(format, args...)) }
