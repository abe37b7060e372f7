package projections_test

import (
	"strings"
	"testing"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// writer makes one session's records, and folds them as a gateway does.
type writer struct {
	projections.Session
	t       *testing.T
	subject string
	// seq is the last sequence of the log, which sessions share.
	seq     *uint64
	records []events.Record
}

func create(t *testing.T, seq *uint64, key string) *writer {
	w := &writer{t: t, subject: events.Subject("", key), seq: seq}
	w.write(&events.Created{Key: key})
	return w
}

// next returns the record that would come next.
func (w *writer) next(all ...events.Data) events.Record {
	var batch []events.Event
	for _, d := range all {
		batch = append(batch, events.Event{ID: ulid.Make().String(), Data: d})
	}
	r, err := w.NextFrame(batch).Encode(w.subject)
	require.NoError(w.t, err)
	*w.seq++
	r.Seq = *w.seq
	return r
}

func (w *writer) write(all ...events.Data) events.Record {
	w.t.Helper()
	r := w.next(all...)
	require.NoError(w.t, w.Apply(r))
	w.records = append(w.records, r)
	return r
}

// turn is the commit of a whole turn.
func (w *writer) turn(key, ids string) *events.Committed {
	added := entries(ids)
	return &events.Committed{Key: key, Digest: ids, Entries: added, Length: w.Length + len(added), Owes: "legacy"}
}

// entries takes each role from the first letter of the id.
func entries(ids string) (list []engine.Entry) {
	roles := map[byte]engine.Role{'u': engine.RoleUser, 'a': engine.RoleAssistant, 'r': engine.RoleToolResult, 's': engine.RoleCompactionSummary}
	for id := range strings.FieldsSeq(ids) {
		list = append(list, engine.Entry{ID: id, Message: engine.NewMessage(roles[id[0]], id)})
	}
	return list
}

func ids(list []engine.Entry) string {
	var all []string
	for _, e := range list {
		all = append(all, e.ID)
	}
	return strings.Join(all, " ")
}

func TestATurnOfSeveralSteps(t *testing.T) {
	w := create(t, new(uint64), "key")
	reply := func(id string, input int) *events.Replied {
		return &events.Replied{Entry: entries(id)[0], Usage: events.Usage{Input: input, Output: 1}}
	}
	w.write(&events.Admitted{Key: "k", Entries: entries("u1")}, &events.Literal{Hash: "h", Message: &entries("u-note")[0].Message},
		&events.Planned{Model: "m", Parts: []events.Part{{Literal: "h"}, {Last: "u1", Count: 1}}, Tokens: events.Breakdown{Turn: 100}})
	opened := w.Head
	w.write(reply("a1", 120))
	w.write(&events.Admitted{Entries: entries("r-lost")})
	w.write(&events.StepFailed{})
	assert.Equal(t, "u1 a1 r-lost", ids(projections.Entries(w.Open.Nodes)), "a turn that has had a reply outlives a failed step")
	assert.Empty(t, w.Context)

	w.write(&events.Admitted{Replaces: 1, Entries: entries("r1")},
		&events.Planned{Model: "m", Parts: []events.Part{{Same: 2}, {Last: "r1", Count: 2}}, Tokens: events.Breakdown{Turn: 200}})
	w.write(reply("a2", 0), &events.Committed{Key: "k", Length: 4, Owes: "legacy"})
	var prompt []string
	for _, e := range w.LastPrompt {
		prompt = append(prompt, e.Text())
	}
	assert.Equal(t, []string{"u-note", "u1", "a1", "r1"}, prompt)
	assert.Equal(t, "u1 a1 r1 a2", ids(w.Context))
	assert.Equal(t, []projections.Commit{{Turn: opened.Turn.ID, Key: "k", Nodes: w.Path}}, w.Commits)
	assert.Equal(t, projections.Gauge{Model: "m", Estimated: 100, Reported: 120}, w.Gauge, "missing usage measures nothing")
	assert.Equal(t, events.Usage{Input: 120, Output: 2}, w.Billed)
	assert.EqualValues(t, 3, w.Epoch)

	owing := w.Head
	w.write(&events.EngineAdvanced{Engine: "legacy", Through: 1})
	assert.False(t, w.Unsettled())
	assert.True(t, owing.Unsettled(), "a copy of the head does not change")
	assert.Equal(t, projections.Progress{Through: 1, Met: true}, w.Engines["legacy"])
}

func TestContextFollowsCompactionsPinsAndBranches(t *testing.T) {
	w := create(t, new(uint64), "key")
	w.write(w.turn("", "u1 a1 r1 a2"))
	for _, step := range []struct {
		event events.Data
		want  string
	}{
		{w.turn("", "u2 a3"), "u1 a1 r1 a2 u2 a3"},
		{&events.Compacted{Summary: entries("s1")[0], Through: "a2"}, "s1 u2 a3"},
		{&events.Pinned{Entry: "r1", Pinned: true}, "s1 a1 r1 u2 a3"},
		{&events.Compacted{Summary: entries("s2")[0], Through: "a3"}, "s2 a1 r1"},
		{&events.Pinned{Entry: "r1"}, "s2"},
		{&events.Branched{Leaf: "u2", Length: 5}, "s1 u2"},
		{&events.Branched{Leaf: "u1", Length: 1}, "u1"},
		{&events.Branched{Reason: events.BranchReset}, ""},
		{&events.Branched{Leaf: "a3", Length: 6}, "s2"},
	} {
		held, before, id := w.Context, ids(w.Context), w.ContextID
		w.write(step.event)
		_, grew := step.event.(*events.Committed)
		assert.Equal(t, step.want, ids(w.Context))
		assert.Equal(t, grew, w.ContextID == id, step.want)
		assert.Equal(t, before, ids(held), "a context that was handed out does not change")
	}
}

func TestAFailedTurnJoinsNothing(t *testing.T) {
	w := create(t, new(uint64), "key")
	w.write(w.turn("", "u1 a1"))
	w.write(&events.Branched{Reason: events.BranchDiverged}, &events.Admitted{Entries: entries("u2")})
	assert.Same(t, w.Node("a1"), w.Open.Left)
	w.write(&events.StepFailed{}, &events.Branched{Leaf: "a1", Length: 2, Reason: events.BranchRestored})
	assert.Zero(t, w.Open)
	assert.Zero(t, w.Turn)
	assert.Equal(t, "u1 a1", ids(w.Context))
}

func TestAnEditThatBringsHistoryRemembersItsOldBranch(t *testing.T) {
	for reason, remembers := range map[events.CommitReason]bool{events.CommitHistory: true, events.CommitHost: false} {
		w := create(t, new(uint64), "key")
		w.write(w.turn("", "u1 a1 u2 a2"))
		w.write(&events.Branched{Leaf: "u1", Length: 1, Reason: events.BranchDiverged},
			&events.Committed{Entries: entries("a-edited"), Length: 2, Reason: reason}, &events.Admitted{Entries: entries("u3")})
		assert.Equal(t, remembers, w.Open.Left == w.Node("a2"), reason)
	}
}

func TestSenselessEventsDamageTheSession(t *testing.T) {
	admitted := &events.Admitted{Entries: entries("u2")}
	for want, frame := range map[string][]events.Data{
		"exists already":           {&events.Created{}},
		"not alone":                {&events.Claimed{}, &events.Deleted{}},
		"no step is running":       {&events.StepFailed{}},
		"still running":            {admitted, admitted},
		`"u1" is missing or taken`: {&events.Admitted{Entries: entries("u1")}},
		`"" is missing or taken`:   {&events.Compacted{Summary: engine.Entry{Message: entries("s")[0].Message}, Through: "u1"}},
		"1 unanswered":             {&events.Admitted{Replaces: 1}},
		"stated length":            {&events.Committed{Entries: entries("u2"), Length: 9}},
		`ends with "gone"`:         {&events.Branched{Leaf: "gone"}},
		"not in the transcript":    {&events.Compacted{Summary: entries("s")[0], Through: "gone"}},
		"no entry has":             {&events.Pinned{Entry: "gone"}},
		"no literal has":           {admitted, &events.Pruned{Entries: map[string]string{"u2": "gone"}}},
		"have 3 messages":          {admitted, &events.Planned{Parts: []events.Part{{Same: 3}}}},
		"prompt part":              {admitted, &events.Planned{Parts: []events.Part{{Last: "u2", Count: 4}}}},
		"no prompt has":            {admitted, &events.Replied{Entry: entries("a2")[0]}},
	} {
		t.Run(want, func(t *testing.T) {
			w := create(t, new(uint64), "key")
			w.write(w.turn("", "u1 a1"))
			head := w.Head
			err := w.Apply(w.next(frame...))
			require.ErrorIs(t, err, projections.ErrDamaged)
			assert.ErrorContains(t, err, want)
			head.Seq, head.Damage = w.Seq, w.Damage
			head.Seen = head.Version + 1
			assert.Equal(t, head, w.Head, "no part of the frame counts")
			assert.ErrorIs(t, w.Apply(w.next(&events.Claimed{})), projections.ErrDamaged)

			w.write(&events.Deleted{Retired: []string{"r"}})
			w.write(&events.Created{}, w.turn("", "u1"))
			assert.Equal(t, "u1", ids(w.Context), "a tombstone starts afresh")
			assert.Equal(t, map[string]bool{"r": true}, w.Retired)
		})
	}
}
