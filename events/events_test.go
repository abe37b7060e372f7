package events

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

const eventID = "01ARYZ6S41TSV4RRFFQ69G5FAV"

func frameOf(all ...Data) Frame {
	frame := Frame{Version: 7, Epoch: 3, Prev: "prev"}
	for _, d := range all {
		frame.Events = append(frame.Events, Event{ID: eventID, Data: d})
	}
	return frame
}

// everyEvent sets every field of every event type.
func everyEvent() Frame {
	when := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	hello := engine.Entry{ID: "e1", Message: engine.NewMessage(engine.RoleUser, "hello"), Tokens: 6}
	notice := Notice{ID: "n", Engine: "e", Method: "onSessionDeleted", Params: `{"sessionId":"s"}`, Failures: 1}
	origin := Origin{Key: "key", SessionID: "s", Depth: 1, Frame: 2, Length: 1}
	message := engine.NewMessage(engine.RoleUser, "a <b> & é")
	entry := engine.Entry{ID: "e1", Message: message, Tokens: 9, Pinned: true}
	return frameOf(
		&Created{Key: "key", Tenant: "tenant"},
		&Claimed{Holder: "node"},
		&Branched{Leaf: "e1", Length: 1, Reason: BranchDiverged},
		&Deleted{Retired: []string{HashStrings("key", "digest")}},
		&Admitted{Holder: "node", Key: "key", Digest: "digest", Replaces: 1, Entries: []engine.Entry{entry}},
		&StepFailed{Reason: "why"},
		&Pruned{Entries: map[string]string{"e1": "hash", "e2": ""}},
		&Committed{Key: "key", Digest: "digest", Replaces: 1, Entries: []engine.Entry{entry}, Length: 2, Reason: CommitHost, Owes: "legacy"},
		&Literal{Hash: "hash", Message: &message, Value: `{"b":1.0,"a":"<"}`, Tokens: 9},
		&Planned{
			Purpose: PurposeSummary, Engine: "legacy", Model: "m", Renderer: "openai/1", Hash: "hash",
			Fields: "f", System: "s", Tools: "t", Addition: "a", MaxOutput: 1,
			Parts:  []Part{{Same: 2}, {Last: "e1", Count: 3}, {Literal: "hash"}},
			Quote:  &Quote{Before: "b", After: "a", Last: "e1", Count: 1, Start: 2, End: 3},
			Tokens: Breakdown{System: 1, Tools: 2, Summary: 3, History: 4, Additions: 5, Turn: 6},
			Budget: 7, Repaired: 8, Trimmed: 9, ImagesDropped: 10, AssembleMicros: 11,
		},
		&Replied{Prompt: "p", Entry: entry, Response: `{"id":"r"}`, Usage: Usage{Input: 1, Output: 2}},
		&ModelFailed{Prompt: "p", Kind: "overflow", Status: 400, Message: "why", Window: 1, PromptTokens: 2},
		&Compacted{Engine: "legacy", Summary: entry, Through: "e1", TokensBefore: 2, TokensAfter: 1},
		&CompactionSkipped{Engine: "legacy", Failed: true, Reason: "why"},
		&Pinned{Entry: "e1", Pinned: true},
		&CommandAnswered{Key: "key", Digest: "digest", Command: "/compact", Answer: "Done."},
		&EngineAdvanced{Engine: "legacy", Through: 1, Bootstrapped: true, Timings: []Timing{{Point: "ingest", Micros: 2}}},
		&LeaseAccepted{Engine: "legacy", Purpose: "maintain", Holder: "node", Expires: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)},
		&LeaseReleased{Lease: "l", Expired: true},
		&LeaseRenewed{Lease: "l", Expires: when},
		&EngineAdvanced{Engine: "e", Through: 1, Excused: true},
		&EngineFailed{Engine: "e", Operation: "commitTurn", Cause: "boom", Quarantined: true, Owed: true, Notice: "n"},
		&Succeeded{Engine: "e", SessionID: "next"},
		&Rewritten{Engine: "e", Entries: map[string]engine.Entry{"e0": hello}},
		&NoticeOwed{Notice: notice},
		&NoticeSettled{Notice: "n", Dropped: "why"},
		&Deleted{Notices: []Notice{notice}},
		&SubagentPrepared{ChildID: "c", ChildKey: "child", Mode: engine.Fork, Origin: origin, Engine: "e", Rollback: "token", Expires: when},
		&SubagentStarted{ChildID: "c"},
		&SubagentEnded{ChildID: "c", Reason: engine.EndSwept},
		&Created{Key: "child", Origin: &origin},
		&Detached{Inheritance: Inheritance{Entries: []engine.Entry{hello}, Summary: hello, Covers: 1}},
		&Admitted{Holder: "node", Entries: []engine.Entry{hello}, Heartbeat: true},
		&Committed{Length: 1, Owes: "e", Heartbeat: true, Idle: true},
		&Planned{Purpose: PurposeEngine, Degraded: "why", Projection: engine.Projection{Mode: engine.ProjectThreadBootstrap, Epoch: "1", Fingerprint: "f"}},
		&CompactionUndone{Summary: "e1"},
		&SetAside{ID: "a", After: "e1", Entry: `{"type":"label"}`},
		&Restored{Key: "key", SessionID: "s", Hash: "hash"},
		&Planned{Thread: &Thread{Backend: "b", Previous: "resp_1", Held: 2}},
	)
}

// The fixture stands for logs that exist. It may gain events, and must keep those it has.
func TestFormat1IsRead(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-1.json")
	require.NoError(t, err)
	frame, err := Record{Data: fixture}.Decode()
	require.NoError(t, err)
	require.Equal(t, everyEvent(), frame)
	assert.Equal(t, int64(1469918176385), frame.Events[0].Time().UnixMilli())

	var covered []string
	for _, e := range append(frame.Events, addedInFormat2().Events...) {
		covered = append(covered, e.Type())
	}
	slices.Sort(covered)
	assert.Equal(t, slices.Sorted(maps.Keys(types)), slices.Compact(covered))

	var want bytes.Buffer
	require.NoError(t, json.Compact(&want, fixture))
	record, err := frame.Encode("subject")
	require.NoError(t, err)
	assert.Equal(t, strings.Replace(want.String(), `"v":1`, `"v":2`, 1), string(record.Data), "format 2 only adds to format 1")
	assert.Nil(t, record.Body)
}

// addedInFormat2 sets every field that format 1 lacks.
func addedInFormat2() Frame {
	entry := engine.Entry{ID: "e1", Message: engine.NewMessage(engine.RoleUser, "hello"), Tokens: 6}
	own := OwnEngine{ID: "e", Grant: "grant"}
	held := HeldKey{ChildID: "c", Parent: "subject", Key: "child", Rollback: "token", Since: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Deleted: true}
	marks, runs := Marks{Tips: []string{"tip"}, Trail: []string{"trail"}, Names: []string{"name"}}, []Part{{Last: "e1", Count: 2}}
	return frameOf(
		&Admitted{Holder: "node", Entries: []engine.Entry{entry}, Arrival: ArrivedWhole, Sent: "sent", Marks: marks},
		&ViewChanged{
			Dropped: runs, Restored: runs, Added: []engine.Entry{entry}, Insertions: []Insertion{{After: "e0", Entries: []string{"e1"}}},
			Wordings: []Wording{{Entry: "e1", Edits: []Edit{{Text: "é", From: 1, Bytes: 2}}, Tokens: 3}},
		},
		&Compacted{Engine: "client", Summary: entry, Through: "e1", ByClient: true},
		&Branched{Reason: BranchDiverged, SideCall: "e1"},
		&Planned{
			Purpose: PurposeSide, AsSent: true, Prefill: true, Quote: &Quote{Before: "b", After: "a", Parts: runs},
			Parts: []Part{{Same: 2, From: 1}}, Limits: "limits", API: "anthropic", EditedFrom: 2, Adapted: "seed\n", Excerpted: 3, Lost: []string{"top_k"},
		},
		&Replied{Entry: entry, RequestID: "req_1", Prefilled: 1, PrefilledBlocks: 2, Marks: marks, Key: "key", Digest: "digest", Thread: "thread", Reasoned: true, API: "responses", Repeated: "repeated"},
		&Replied{Entry: entry, Usage: Usage{Input: 2, Output: 1, Summed: true}},
		&ModelFailed{RequestID: "req_2", PromptAtLeast: true, Field: "seed\n", Allowed: 1, Requested: 2},
		&StepFailed{Reason: "why", Partial: &entry.Message},
		&Committed{Length: 1, Reason: CommitAborted, Owes: "e"},
		&KeyHeld{HeldKey: held},
		&SubagentPrepared{ChildID: "c", Subject: "subject", HasToken: true, Derived: true},
		&EngineChosen{Engine: own},
		&EngineRevoked{Engine: own},
		&Created{Key: "child", Origin: &Origin{SessionID: "s", Depth: 1, Engine: own}, Marks: []string{"mark"}},
		&Deleted{Notices: []Notice{{ID: "n", Engine: "e", Method: "onSessionDeleted", Params: "{}", Child: "subject", Tenant: "tenant"}}, Held: []HeldKey{held}},
	)
}

func TestFormat2IsReadAndWritten(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-2.json")
	require.NoError(t, err)
	frame, err := Record{Data: fixture}.Decode()
	require.NoError(t, err)
	require.Equal(t, addedInFormat2(), frame)
	record, err := frame.Encode("subject")
	require.NoError(t, err)
	assert.JSONEq(t, string(fixture), string(record.Data))
}

func TestEditsGiveAnyWordingAndRepeatNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(n int) (text string) {
		for range random.IntN(n) {
			text += []string{"é", "è", "漢", "👩", "👨", `"`, "\n", "a", " "}[random.IntN(9)]
		}
		return text
	}
	for range 500 {
		shared, before, after := text(2000), text(20), text(20)
		stored := engine.NewMessage(engine.RoleUser, text(40)+shared+text(40))
		sent := engine.NewMessage(engine.RoleUser, before+shared+after)
		logged, err := json.Marshal(Wording{Edits: EditsOf(stored, sent)})
		require.NoError(t, err)
		require.Less(t, len(logged), 2*len(before+after)+300)
		var w Wording
		require.NoError(t, json.Unmarshal(logged, &w))
		got, err := w.Apply(stored)
		require.NoError(t, err)
		require.Equal(t, sent, got)
	}
	_, err := Wording{Edits: []Edit{{From: 10, Bytes: 1000}}}.Apply(engine.NewMessage(engine.RoleUser, "short"))
	assert.ErrorContains(t, err, "outside")
}

func TestALargeFrameSpillsItsEvents(t *testing.T) {
	frame := frameOf(&StepFailed{Reason: strings.Repeat("x", maxInlineBytes)})
	record, err := frame.Encode("subject")
	require.NoError(t, err)
	assert.Equal(t, `{"v":2,"n":7,"epoch":3,"prev":"prev","body":"`+Hash(record.Body)+`"}`, string(record.Data))
	decoded, err := record.Decode()
	require.NoError(t, err)
	assert.Equal(t, frame, decoded)

	for _, record.Body = range [][]byte{bytes.Replace(record.Body, []byte("xx"), []byte("xy"), 1), nil} {
		_, err = record.Decode()
		assert.ErrorContains(t, err, "missing or changed")
	}
}

func TestUnreadableFramesAreRefused(t *testing.T) {
	const event = `{"id":"` + eventID + `","type":"step.failed","data":{}}`
	frameWith := func(old, changed string) string {
		return `{"v":1,"events":[` + strings.Replace(event, old, changed, 1) + `]}`
	}
	for text, want := range map[string]string{
		`{"v":3,"events":[{"shape":"new"}]}`: "format version 3",
		`{"events":[` + event + `]}`:         "no format version",
		`{"v":1}`:                            "no events",
		`{"v":1,`:                            "unreadable frame",
		frameWith(event, "null"):             "event id",
		frameWith(eventID, "e1"):             `event id "e1"`,
		frameWith("step.failed", "step.new"): "newer release",
		frameWith("{}", `{"reason":7}`):      "step.failed",
	} {
		_, err := Record{Data: []byte(text)}.Decode()
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAnEventsMembersMayComeInAnyOrder(t *testing.T) {
	id, kind, data := `"id":"`+eventID+`"`, `"type":"session.claimed"`, `"data":{"holder":"n"}`
	for _, members := range [][]string{{id, kind, data}, {data, kind, id}, {id, kind, data, `"later":1`}, {id, `"later":1`, kind, data}} {
		frame, err := Record{Data: []byte(`{"v":1,"events":[{` + strings.Join(members, ",") + `}]}`)}.Decode()
		require.NoError(t, err)
		assert.Equal(t, []Event{{ID: eventID, Data: &Claimed{Holder: "n"}}}, frame.Events)
	}
}

func TestALaterReleasesFrameIsTooNewWhereverItsMembersAre(t *testing.T) {
	unknown := `[{"data":[1],"type":"step.new","id":"` + eventID + `"}]`
	for _, r := range []Record{
		{Data: []byte(`{"events":[{"shape":"new"}],"v":3}`)},
		{Data: []byte(`{"v":3,"n":"seven","events":{}}`)},
		{Data: []byte(`{"v":2,"events":` + unknown + `}`)},
		{Data: []byte(`{"v":2,"body":"` + Hash([]byte(unknown)) + `"}`), Body: []byte(unknown)},
	} {
		_, err := r.Decode()
		assert.ErrorIs(t, err, ErrTooNew, string(r.Data))
	}
	assert.ErrorIs(t, json.Unmarshal([]byte(unknown), new([]Event)), ErrTooNew)
}

func TestATombstoneIsAloneInItsFrame(t *testing.T) {
	assert.True(t, frameOf(&Deleted{}).IsTombstone())
	assert.False(t, frameOf(&Deleted{}, &Created{}).IsTombstone())
	assert.False(t, frameOf().IsTombstone())
}

func TestSubjectsAreSafeDistinctAndFixed(t *testing.T) {
	assert.Equal(t, "pipeline.log.2.2ab81bf4b4a99c31c9ba288b7007d941", Subject("tenant", "key"))
	seen := map[string]bool{}
	parts := []string{"", "a", "aa", "A", "1:a", "*", ">", "a.b", " \r\n", "\x00", "\xff", "好", strings.Repeat("k", 4096)}
	for _, tenant := range parts {
		for _, key := range parts {
			subject := Subject(tenant, key)
			assert.Regexp(t, `^pipeline\.log\.[0-9a-f]\.[0-9a-f]{32}$`, subject)
			seen[subject] = true
		}
	}
	assert.Len(t, seen, len(parts)*len(parts))
}
