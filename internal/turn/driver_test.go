package turn_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// TestMain makes the properties repeatable. To hunt, pass -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var name = turn.Name{Key: "test"}

// driver is a host with no I/O. Every body that it sends is judged, and compared
// with what the log reproduces.
type driver struct {
	t        require.TestingT
	s        *projections.Session
	receipts map[string]projections.Receipt
	env      turn.Env
	limits   turn.Limits
	engine   turn.Engine
	memo     turn.Memo
	// check is what a provider asks of a body.
	check func(body []byte) error
	// summarise is the summary model.
	summarise func(legacy.Question) (string, error)
	// onFrame and onPrompt, if set, see each frame and each body for the turn's model.
	onFrame  func(events.Frame)
	onPrompt func(body []byte)
}

var errRerouted = errors.New("the request is no turn of this session")

// model answers one call.
type model func(body []byte) (wire.Reply, *wire.Failure)

func says(m engine.Message) model {
	return func([]byte) (wire.Reply, *wire.Failure) { return wire.Reply{Message: m}, nil }
}

func newDriver(t require.TestingT, window int) *driver {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	return &driver{
		t: t, s: &projections.Session{}, receipts: map[string]projections.Receipt{},
		env: turn.Env{Holder: "node", Now: func() time.Time { return now }, NewID: func() string {
			now = now.Add(time.Millisecond)
			return ulid.MustNew(ulid.Timestamp(now), nil).String()
		}},
		limits:    turn.Limits{Window: window, Reserve: 16384, KeepRecent: 20000, MaxBytes: math.MaxInt32},
		engine:    turn.Engine{ID: engine.LegacyID, Selected: engine.LegacyID},
		check:     testmodel.Check,
		summarise: func(legacy.Question) (string, error) { return "Things were said.", nil },
	}
}

func summariserDown(legacy.Question) (string, error) { return "", errors.New("status 500") }

func (d *driver) write(batch ...events.Event) {
	if len(batch) == 0 {
		return
	}
	frame, stepKey := d.s.NextFrame(batch), d.s.Step.Key
	record, err := frame.Encode(name.Subject())
	require.NoError(d.t, err)
	require.NoError(d.t, d.s.Apply(record))
	note := func(key string, update projections.Receipt) {
		if r := d.receipts[key]; key != "" {
			d.receipts[key] = projections.Receipt{
				Request: cmp.Or(update.Request, r.Request), Reply: cmp.Or(update.Reply, r.Reply), Commit: cmp.Or(update.Commit, r.Commit),
			}
		}
	}
	for _, e := range batch {
		switch data := e.Data.(type) {
		case *events.Admitted:
			note(data.Key, projections.Receipt{Request: data.Digest})
		case *events.Replied:
			note(stepKey, projections.Receipt{Reply: frame.Version})
		case *events.Committed:
			note(data.Key, projections.Receipt{Commit: data.Digest})
		case *events.CommandAnswered:
			note(data.Key, projections.Receipt{Request: data.Digest, Reply: frame.Version})
		case *events.Deleted:
			clear(d.receipts)
		}
	}
	if d.onFrame != nil {
		d.onFrame(frame)
	}
}

// request parses a chat request. Fields are extra members, each followed by a comma.
func (d *driver) request(fields, system string, messages ...engine.Message) turn.Request {
	var list []string
	if system != "" {
		list = append(list, string(chat.SystemMessage(system)))
	}
	for _, m := range messages {
		list = append(list, string(chat.FormatMessage(m)))
	}
	body, err := engine.ParseJSON(fmt.Appendf(nil, `{"model":"m",%s"messages":[%s]}`, fields, strings.Join(list, ",")))
	require.NoError(d.t, err)
	parsed, problem := chat.API.Parse(body, math.MaxInt)
	require.Nil(d.t, problem)
	return turn.Request{Name: name, Chat: parsed}
}

// chat runs a request to its end. It returns the version of the frame to replay, if any.
func (d *driver) chat(req turn.Request, answer model) (replay uint64, err error) {
	if command := req.Command(); command != nil {
		if replay, err = command.Stored(d.s, d.receipts[req.Key]); replay == 0 && err == nil {
			if !command.Reset {
				d.compact(engine.CompactParams{TokenBudget: d.limits.PromptLimit(0), Force: true})
			}
			d.write(command.Answer(d.s, d.env, "Done.", d.engine.Selected)...)
		}
		return replay, err
	}
	step := turn.NewStep(d.env, req, d.limits, d.engine)
	step.Memo = &d.memo
	out := step.Start(d.s, d.receipts[req.Key])
	for range 50 {
		d.write(out.Events...)
		switch next := out.Next.(type) {
		case turn.Resume:
			out = step.Resume(d.s)
		case turn.Assemble:
			next.Params.Messages = slices.Clone(d.s.Context)
			result, err := legacy.Engine{}.Assemble(context.Background(), next.Params)
			require.NoError(d.t, err)
			out = step.Assembled(d.s, result, 0)
		case turn.Compact:
			if !next.ByHost && d.engine.ID != engine.LegacyID { // any other engine is one that never compacts
				out = step.Compacted(engine.CompactResult{OK: true})
			} else {
				out = step.Compacted(d.compact(next.Params))
			}
		case turn.CallModel:
			d.judge(next.Body)
			if d.onPrompt != nil {
				d.onPrompt(next.Body)
			}
			if reply, failure := answer(next.Body); failure != nil {
				out = step.ModelFailed(d.s, failure, false)
			} else {
				out = step.Replied(d.s, reply)
			}
		case turn.CallTools:
			out = step.ToolsCalled(d.s, nil)
		case turn.Replay:
			return next.Version, nil
		case turn.Reroute:
			return 0, errRerouted
		case turn.Finish:
			require.Empty(d.t, d.s.Step.ID, "the step has finished, yet still holds the session")
			return 0, next.Err
		}
	}
	panic("the step does not end")
}

func (d *driver) judge(body []byte) {
	require.NoError(d.t, d.check(body))
	reproduced, err := turn.Reproduce(d.s, d.s.Prompts[len(d.s.Prompts)-1].Plan)
	require.NoError(d.t, err)
	require.Equal(d.t, body, reproduced)
}

// summary writes a summary without recording it.
func (d *driver) summary(p engine.CompactParams) (legacy.Summary, turn.Basis, error) {
	job, basis := turn.SummaryJob(d.s, legacy.Job{Budget: p.TokenBudget, KeepRecent: d.limits.KeepRecent, Force: p.Force})
	summary, err := legacy.Summariser{Window: d.limits.Window, Ask: func(_ context.Context, q legacy.Question) (string, error) {
		body, batch, err := turn.NewSummaryCall(d.env, d.engine.ID, "m", turn.Limits{}, q).Plan(d.s)
		require.NoError(d.t, err)
		d.write(batch...)
		d.judge(body)
		require.Less(d.t, testmodel.Count(body), d.limits.Window)
		return d.summarise(q)
	}}.Summarise(context.Background(), job)
	return summary, basis, err
}

func (d *driver) compact(p engine.CompactParams) engine.CompactResult {
	summary, basis, err := d.summary(p)
	if err != nil {
		result := engine.CompactResult{OK: errors.Is(err, legacy.ErrNothingToDo), Reason: err.Error()}
		batch, err := turn.RecordCompaction(d.s, d.env, d.engine.ID, result)
		require.NoError(d.t, err)
		if d.s.Exists() {
			d.write(batch...)
		}
		return result
	}
	event, described, err := basis.Record(d.s, d.env, d.engine.ID, summary)
	require.NoError(d.t, err)
	d.write(event)
	require.Equal(d.t, engine.TotalTokens(d.s.Context), described.TokensAfter)
	return engine.CompactResult{OK: true, Compacted: true, Result: described}
}

// commit stores a host's turn, and reports whether it was new.
func (d *driver) commit(key string, messages ...engine.Message) (bool, error) {
	batch, err := turn.HostTurn{Name: name, Key: key, Messages: messages}.Commit(d.s, d.env, d.receipts[key], d.engine.Selected)
	d.write(batch...)
	return len(batch) > 0, err
}

func (d *driver) seed(messages ...engine.Message) {
	_, err := d.commit(d.env.NewID(), messages...)
	require.NoError(d.t, err)
}

func (d *driver) pin(position int) {
	d.write(d.env.Event(&events.Pinned{Entry: d.s.Path[position].ID, Pinned: true}))
}

func user(text string) engine.Message      { return engine.NewMessage(engine.RoleUser, text) }
func assistant(text string) engine.Message { return engine.NewMessage(engine.RoleAssistant, text) }

func calls(ids ...string) engine.Message {
	m := engine.Message{Role: engine.RoleAssistant}
	for _, id := range ids {
		m.Content = append(m.Content, engine.Block{Type: engine.BlockToolCall, ID: id, Name: "f", Arguments: "{}"})
	}
	return m
}

func result(id, text string) engine.Message {
	m := engine.NewMessage(engine.RoleToolResult, text)
	m.ToolCallID = id
	return m
}

// words returns text of about n tokens.
func words(word string, n int) string { return word + strings.Repeat(" "+word, max(0, n-1)) }

// sent returns the conversation that a body holds.
func sent(t require.TestingT, body []byte) *wire.Request {
	parsed, problem := chat.API.Parse(engine.JSON(body), math.MaxInt)
	require.Nil(t, problem)
	return parsed
}
