package handlers

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Answer is what has come of a chat request so far.
type Answer struct {
	turn.Report
	Served
	// Replayed says that the reply is the one stored under the request's key.
	Replayed bool
	Timing   Timing
	// Usage is what the model reported for this request's own reply.
	Usage events.Usage

	// Completion is the whole reply. Once it is set, it is durable.
	Completion []byte
	// Held is the end of the stream, if the reply was relayed from a model.
	Held [][]byte
}

// Timing says where a request's time went.
type Timing struct{ Queue, Assemble, Compact, Model, Log time.Duration }

// Relay sends one chunk of a model's stream to the client. The answer has all but
// its reply.
type Relay func(a *Answer, chunk []byte) error

// Chat answers one request to a session. Relay is nil unless the client wants a
// stream. The answer describes a failure too, as far as the request got.
func (p *Pipeline) Chat(ctx context.Context, req turn.Request, relay Relay) (*Answer, error) {
	a, start := &Answer{}, time.Now()
	v, err := p.enter(ctx, req.Name)
	if err != nil {
		return a, err
	}
	defer v.leave()
	a.Timing.Queue = time.Since(start)
	if command := req.Command(); command != nil {
		return a, v.runCommand(ctx, req, command, a)
	}
	if err := p.checkServed(req.Chat); err != nil {
		return a, err
	}
	e, err := v.resolve(ctx, engine.OperationAgentRun, req.Chat.Model, req.Chat.Messages[len(req.Chat.Messages)-1].Role == engine.RoleToolResult)
	if err != nil {
		return a, err
	}
	a.Served = e.served()
	// A step that keeps losing the race for its first write claims before it assembles.
	const optimisticAttempts = 2
	for attempt := range maxConflicts {
		run := &stepRun{visit: v, engine: &e, req: req, relay: relay, answer: a, claimFirst: attempt >= optimisticAttempts}
		if err = run.run(ctx); !errors.Is(err, errOvertaken) {
			if err == nil {
				v.awaitMaintenance(ctx, e)
			}
			return a, err
		}
	}
	return a, turn.Refuse(turn.CodeBusy, "", "other requests keep changing this session: try again")
}

// replay fills in the answer to a request from the frame with that version.
func (s *session) replay(version uint64, req turn.Request, a *Answer) error {
	records, err := s.shard().Views.Records(s.subject, version-1, 0)
	if err != nil {
		return unavailable(err)
	}
	var frame events.Frame
	if len(records) > 0 {
		if frame, err = records[0].Decode(); err != nil {
			return unavailable(err)
		}
	}
	if frame.Version != version || !a.take(since(frame.Events, req.Key), req.Chat.Model) {
		return turn.Refuse(turn.CodeDeleted, "Idempotency-Key", "the session has been deleted, and the stored reply with it")
	}
	a.Replayed = true
	s.read(func(state *projections.Session) {
		if prompt := state.TurnPrompt(version); prompt != nil && prompt.Turn == a.TurnID {
			plan := prompt.Plan
			a.Served, a.Trimmed, a.ImagesDropped = Served{plan.Engine, plan.Degraded}, plan.Trimmed, plan.ImagesDropped
		}
	})
	return nil
}

// since passes over the replies to earlier requests, which a restored session has in the same frame.
func since(batch []events.Event, key string) []events.Event {
	for i, e := range slices.Backward(batch) {
		admitted, _ := e.Data.(*events.Admitted)
		command, _ := e.Data.(*events.CommandAnswered)
		if admitted != nil && admitted.Key == key || command != nil && command.Key == key {
			return batch[i:]
		}
	}
	return batch
}

// take finds the reply among a frame's events. A first answer and its replays
// all come from here, so they are the same bytes.
func (a *Answer) take(batch []events.Event, model string) (found bool) {
	return slices.ContainsFunc(batch, func(e events.Event) bool {
		switch d := e.Data.(type) {
		case *events.Replied:
			if d.Prompt == "" {
				a.Completion = openai.JoinResponse(d.Response, d.Entry.Message)
			}
		case *events.CommandAnswered:
			a.Completion, a.TurnID = openai.TextResponse(e.ID, model, d.Answer, e.Time()), e.ID
		}
		return a.Completion != nil
	})
}

// spend adds the time until its result is called to total.
func spend(total *time.Duration) (done func()) {
	start := time.Now()
	return func() { *total += time.Since(start) }
}
