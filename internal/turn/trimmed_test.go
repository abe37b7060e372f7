package turn_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// A twin is loaded from snapshots of a session at random points, and folds the frames since. Unless it asks for
// the whole session, it must be in the same state, and decide on each request as the whole does.
// To hunt, set TURNPIPE_SEEDS.
func TestASnapshotAndItsTailEqualTheFoldFromTheStart(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("TURNPIPE_SEEDS"))
	var total twinCounts
	for seed := range max(seeds, 12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { newTwin(t, seed, &total).converse() })
	}
	t.Logf("%+v", total)
	assert.Greater(t, total.decidedWithGaps, 2*total.decidedWhole, "most requests need only the trimmed session")
	assert.Positive(t, total.decidedWhole)
	assert.Positive(t, total.foldedWhole)
}

func TestATrimmedSessionNamesTheFirstEntryAfterItsSummaryOrAsksForTheWhole(t *testing.T) {
	w := twinWithTurns(t, 25)
	firstKept := w.s.Path[10].ID
	batch, _, err := turn.RecordWritten(w.s, w.env, "other", engine.Compaction{Summary: "Things were said.", FirstKeptEntryID: firstKept})
	require.NoError(t, err)
	w.write(batch...)
	w.dropFirst(30)

	req := engine.ReadRequest{Cursor: turn.Cursor(w.s, len(w.s.Path)), WithSummary: true}
	page, err := turn.ReadPage(w.s.Trimmed(), len(w.s.Path), req)
	if errors.Is(err, projections.ErrTrimmed) {
		page, err = turn.ReadPage(w.s, len(w.s.Path), req)
	}
	require.NoError(t, err)
	assert.Equal(t, firstKept, page.Summary.FirstKeptEntryID)
}

func TestARewrittenEntryThatItsClientHasDroppedIsNoEditOfThePrompt(t *testing.T) {
	w := twinWithTurns(t, 25)
	w.rewrite(10, user("Shorter."))
	w.dropFirst(30)

	var messages []engine.JSON
	for _, m := range append(w.history, user("And now?")) {
		messages = append(messages, chat.FormatMessage(m))
	}
	parsed, problem := anthropic.API.Parse(`{"model":"m","max_tokens":9,"messages":`+wire.Array(messages)+"}", len(messages))
	require.Nil(t, problem)
	w.limits.Target.Renderer = anthropic.Renderer.Name
	for _, s := range []*projections.Session{w.s.Trimmed(), w.s} {
		out := w.decide(s, turn.Request{Name: name, Chat: parsed, History: turn.HistoryFull})
		assert.Zero(t, out.Events[len(out.Events)-1].Data.(*events.Planned).EditedFrom)
	}
}

func TestAClientStartsOverOnATrimmedSession(t *testing.T) {
	w := twinWithTurns(t, 25)
	w.dropFirst(30)
	w.reload()
	old := w.history
	w.history, w.sends, w.mode, w.system = nil, "all", turn.HistoryFull, ""
	w.ask()
	require.LessOrEqual(t, w.s.Length, 2)
	assert.Equal(t, twinCounts{decidedWithGaps: 1}, *w.counts)

	w.history = old
	w.ask()
	assert.Equal(t, 1, w.counts.decidedWhole, "the way back needs all of it")
}

func twinWithTurns(t *testing.T, count int) *twin {
	w := newTwin(t, 0, &twinCounts{})
	w.engine.Tools = nil
	for i := range count {
		w.history = append(w.history, user(fmt.Sprint("Question ", i)), assistant(fmt.Sprint("Answer ", i)))
		w.seed(w.history[2*i:]...)
	}
	return w
}

// dropFirst takes a turn in which the client no longer sends that many messages.
func (w *twin) dropFirst(count int) {
	w.history = append(w.history[count:], user("Next."))
	req := w.request("", "", w.history...)
	req.History, w.history = turn.HistoryFull, append(w.history, assistant("Done."))
	_, err := w.chat(req, says(w.history[len(w.history)-1]))
	require.NoError(w.t, err)
	require.True(w.t, w.s.Path[count-1].Dropped)
}

type twinCounts struct{ decidedWithGaps, decidedWhole, foldedWhole int }

type twin struct {
	*driver
	t       *testing.T
	random  *rand.Rand
	counts  *twinCounts
	trimmed *projections.Session

	// The client has history, and had each of earlier. It sends all of that, a tail, or only what is new.
	mode    turn.HistoryMode
	sends   string
	history []engine.Message
	earlier [][]engine.Message
	system  string
	made    int
}

func newTwin(t *testing.T, seed int, counts *twinCounts) *twin {
	w := &twin{driver: newDriver(t, 100_000), t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), counts: counts, system: "Be brief."}
	w.sends = []string{"new", "all", "tail", "all"}[seed%4]
	if seed%4 == 3 {
		w.mode = turn.HistoryFull
	}
	w.limits.KeepRecent, w.limits.EngineTools = 100, turn.OfferAlways
	w.engine.Tools = []engine.Tool{{Name: "look", Description: "Looks.", Parameters: `{"type":"object"}`}}
	w.onFrame = w.follow
	return w
}

func (w *twin) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// text is now and then one that has been said before.
func (w *twin) text() string {
	if w.made++; w.oneIn(12) {
		return "Go on."
	}
	return fmt.Sprintf("Message %d says that %d is a number worth keeping.", w.made, w.random.Int())
}

func (w *twin) follow(frame events.Frame) {
	if w.trimmed == nil {
		return
	}
	record, err := frame.Encode(name.Subject())
	require.NoError(w.t, err)
	if w.trimmed.Apply(record) != nil {
		w.counts.foldedWhole++
		w.trimmed = nil
		return
	}
	requireSameState(w.t, w.s, w.trimmed)
}

func (w *twin) reload() {
	from := w.trimmed
	if from == nil || w.oneIn(4) {
		from = w.s
	}
	data, err := from.Trimmed().MarshalBinary()
	require.NoError(w.t, err)
	w.trimmed = &projections.Session{}
	require.NoError(w.t, w.trimmed.UnmarshalBinary(data))
	requireSameState(w.t, w.s, w.trimmed)
}

func (w *twin) converse() {
	for range 90 {
		if w.oneIn(5) && len(w.s.Path) > 0 {
			w.edit()
		} else {
			w.rearrange()
			w.ask()
		}
		if w.s.Exists() && (w.trimmed == nil || w.oneIn(4)) {
			w.reload()
		}
	}
}

// edit is what an operator or an engine does to a session.
func (w *twin) edit() {
	entry := w.s.Path[w.random.IntN(len(w.s.Path))]
	if w.oneIn(2) {
		entry = w.s.Path[max(0, len(w.s.Path)-1-w.random.IntN(6))]
	}
	switch summary, _ := w.s.Summary(); w.random.IntN(24) {
	case 0, 1, 2:
		w.write(w.env.Event(&events.Pinned{Entry: entry.ID, Pinned: !entry.Pinned}))
	case 3, 4, 5:
		shorter := entry.Message
		shorter.Content = append(shorter.ToolCalls(), engine.Text(w.text()))
		batch, _, _ := turn.Rewrite(w.s, w.env, "other", engine.RewriteRequest{Replacements: []engine.Replacement{{EntryID: entry.ID, Message: shorter}}})
		w.write(batch...)
	case 6:
		if summary != nil {
			w.write(w.env.Event(&events.CompactionUndone{Summary: summary.ID}))
		}
	case 7:
		if w.oneIn(3) {
			w.write(turn.Reset(w.s, w.env, engine.LegacyID)...)
			w.history = nil
		}
	case 8:
		parent := w.s
		w.s, w.trimmed = &projections.Session{}, nil
		batch, err := turn.Fork(w.s, parent, len(parent.Path), w.env, name)
		require.NoError(w.t, err)
		w.write(batch...)
	case 9, 10:
		batch, err := turn.HostTurn{Name: name, Key: w.env.NewID(), Messages: []engine.Message{user("Tick."), assistant("HEARTBEAT_OK")}, Heartbeat: true}.
			Commit(w.s, w.env, projections.Receipt{}, engine.LegacyID)
		require.NoError(w.t, err)
		w.write(batch...)
	default:
		if w.sends == "all" && !w.oneIn(4) && len(w.history) > 12 {
			w.history = slices.Concat(w.history[:w.random.IntN(2)], []engine.Message{user("In short: " + w.text())}, w.fromAUser(len(w.history)-5))
		} else {
			w.summariseOld()
		}
	}
}

// summariseOld records a summary that was begun on the whole session.
func (w *twin) summariseOld() {
	summary, basis, err := w.summary(engine.CompactParams{TokenBudget: 10_000, Force: true})
	if err != nil {
		return
	}
	event, described, err := basis.Record(w.s, w.env, engine.LegacyID, summary)
	if w.trimmed != nil {
		if _, same, sameErr := basis.Record(w.trimmed, w.env, engine.LegacyID, summary); !errors.Is(sameErr, projections.ErrTrimmed) {
			require.Equal(w.t, []any{described, err}, []any{same, sameErr})
		}
	}
	if err == nil {
		w.write(event)
	}
}

// fromAUser returns the history from its first user message at or after that index.
func (w *twin) fromAUser(start int) []engine.Message {
	rest := w.history[max(0, start):]
	return rest[max(0, slices.IndexFunc(rest, func(m engine.Message) bool { return m.Role == engine.RoleUser })):]
}

// rearrange is what a client does to its own history.
func (w *twin) rearrange() {
	n := len(w.history)
	if n < 4 || w.sends == "new" && !w.oneIn(4) {
		return
	}
	w.history, w.earlier = slices.Clone(w.history), append(w.earlier, w.history)
	switch at := w.random.IntN(n); w.random.IntN(60) {
	case 0, 1, 2:
		w.history = w.history[:n-len(w.fromAUser(n-2-w.random.IntN(4)))]
	case 3:
		w.history = w.history[:n-len(w.fromAUser(at))]
	case 4:
		w.history = w.earlier[w.random.IntN(len(w.earlier))]
	case 5:
		w.history = slices.Concat(w.history[:2], w.fromAUser(max(2, at)))
	case 6, 7, 8:
		if w.history[at].Role != engine.RoleAssistant {
			w.history[at].Content = []engine.Block{engine.Text("[cleared]")}
		}
	case 9:
		w.history = slices.Insert(w.history, n-len(w.fromAUser(at)), user("Reminder: "+w.text()))
	case 10, 11:
		w.system += " " + w.text()
	case 12:
		w.history = nil
	}
}

func (w *twin) ask() {
	fresh := []engine.Message{user(w.text())}
	if n := len(w.history); n > 0 && len(w.history[n-1].ToolCalls()) > 0 && !w.oneIn(8) {
		fresh[0] = result(w.history[n-1].ToolCalls()[0].ID, w.text())
	}
	messages := slices.Concat(w.history, fresh)
	switch {
	case w.oneIn(25):
	case w.sends == "new":
		messages = fresh
	case w.sends == "tail":
		messages = slices.Concat(w.fromAUser(len(w.history)-5), fresh)
	}
	req := w.request("", w.system, messages...)
	req.History = w.mode
	if w.trimmed != nil {
		w.compareDecisions(req)
	}
	reply, hides, fails := assistant(w.text()), w.oneIn(6), w.oneIn(12)
	if w.oneIn(3) {
		reply = calls(fmt.Sprintf("call_%016d", w.made))
	}
	_, err := w.chat(req, func([]byte) (wire.Reply, *wire.Failure) {
		if hides {
			hides = false
			round := calls(fmt.Sprintf("look_%016d", w.made))
			round.Content[0].Name = "look"
			return wire.Reply{Message: round, Envelope: "{}"}, nil
		}
		if fails {
			return wire.Reply{}, &wire.Failure{Status: 500}
		}
		return wire.Reply{Message: reply, Envelope: "{}", Usage: events.Usage{Input: 1000 + w.made}}, nil
	})
	if err == nil {
		w.history = slices.Concat(w.history, fresh, []engine.Message{reply})
	}
}

func (w *twin) compareDecisions(req turn.Request) {
	got := w.decide(w.trimmed, req)
	if finish, is := got.Next.(turn.Finish); is && errors.Is(finish.Err, projections.ErrTrimmed) {
		w.counts.decidedWhole++
		return
	}
	if w.trimmed.Reaches(0) != nil {
		w.counts.decidedWithGaps++
	}
	want := w.decide(w.s, req)
	require.Equal(w.t, want.Events, got.Events)
	if call, is := want.Next.(turn.CallModel); is {
		require.Equal(w.t, string(call.Body), string(got.Next.(turn.CallModel).Body))
	} else {
		require.Equal(w.t, want.Next, got.Next)
	}
}

// decide takes a step as far as its first write, with ids that repeat.
func (w *twin) decide(s *projections.Session, req turn.Request) turn.Output {
	env, now := w.env, w.env.Now()
	env.NewID = func() string {
		now = now.Add(time.Millisecond)
		return ulid.MustNew(ulid.Timestamp(now), nil).String()
	}
	step := turn.NewStep(env, req, w.limits, w.engine)
	out := step.Start(s, projections.Receipt{})
	if next, is := out.Next.(turn.Assemble); is {
		next.Params.Messages = slices.Clone(s.Context)
		result, err := legacy.Engine{}.Assemble(context.Background(), next.Params)
		require.NoError(w.t, err)
		out = step.Assembled(s, result, 0)
	}
	return out
}

// requireSameState compares all that the trimmed session has with the same in the whole.
func requireSameState(t *testing.T, whole, trimmed *projections.Session) {
	t.Helper()
	require.Equal(t, whole.Head, trimmed.Head)
	require.Equal(t, outline(whole), outline(trimmed))
	require.True(t, slices.EqualFunc(whole.Context, trimmed.Context, sameEntry), "the context")
	require.True(t, slices.EqualFunc(whole.LastPrompt, trimmed.LastPrompt, func(a, b *engine.Entry) bool { return sameEntry(*a, *b) }), "the last prompt")
	for n := range trimmed.Nodes() {
		same := whole.Node(n.ID)
		require.True(t, sameEntry(same.Entry, n.Entry) && sameEntry(*same.Form(true), *n.Form(true)), n.ID)
		if want, got := placeOf(whole, same), placeOf(trimmed, n); want != got {
			require.Equal(t, want, got)
		}
	}
	for i, n := range whole.Path {
		require.True(t, trimmed.Reaches(i) != nil || trimmed.Path[i].ID == n.ID, "entry %d", i)
	}
	if n := len(trimmed.Prompts); n > 0 {
		require.Equal(t, whole.Prompts[len(whole.Prompts)-1], trimmed.Prompts[n-1])
	}
	for i, commit := range trimmed.Commits {
		require.Equal(t, whole.Commits[whole.Turns-len(trimmed.Commits)+i].Turn, commit.Turn)
	}
}

func sameEntry(a, b engine.Entry) bool {
	return a.ID == b.ID && a.Tokens == b.Tokens && a.Pinned == b.Pinned && a.Equal(b.Message)
}

func outline(s *projections.Session) []any {
	summary, covers := s.Summary()
	return []any{
		s.ContextID, s.TurnRevision, s.TurnsBegun(), len(s.Path), idsOf(summary), covers, idsOf(s.Open.Nodes...), s.Open.Answered, idsOf(s.Open.Left),
		idsOf(s.Latest.Reply), s.Latest.Rounds, s.Engines, s.EngineTools, s.Gauge, fmt.Sprint(s.Rewrites), s.HasDropped, s.HasWordings,
	}
}

type place struct {
	anchor                                   engine.Anchor
	sentAs                                   projections.Identity
	arrival                                  events.Arrival
	current, around                          string
	onPath, dropped, hidden, idle, isRequest bool
}

func placeOf(s *projections.Session, n *projections.Node) place {
	return place{n.Anchor(), n.SentAs, n.Arrival, n.Current().ID, idsOf(n.Before...) + "|" + idsOf(n.After...), s.OnPath(n), n.Dropped, n.Hidden, n.Idle, n.Plan != nil}
}

func idsOf(nodes ...*projections.Node) (ids string) {
	for _, n := range nodes {
		if n != nil {
			ids += n.ID + " "
		}
	}
	return ids
}
