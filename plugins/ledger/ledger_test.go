package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/enginetest"
)

func openAt(t *testing.T, path string) *ledger {
	l, err := open(path)
	require.NoError(t, err)
	l.db.NoSync = true
	return l
}

func TestConformance(t *testing.T) {
	enginetest.Run(t, func(t *testing.T) engine.Engine { return openAt(t, filepath.Join(t.TempDir(), "db")) })
}

// host is one session, and its runtime. Each entry's id is its text, and costs 100 tokens.
type host struct {
	engine.Runtime
	t      *testing.T
	ledger *ledger
	path   []engine.Entry
	// model answers for the notes, and may do more meanwhile.
	model func() (string, error)
}

func newHost(t *testing.T, ids string) *host {
	h := &host{t: t, ledger: openAt(t, filepath.Join(t.TempDir(), "db")), model: func() (string, error) { return "notes", nil }}
	t.Cleanup(func() { assert.NoError(t, h.ledger.Dispose(context.Background())) })
	for id := range strings.FieldsSeq(ids) {
		h.commit(h.accept(id))
	}
	return h
}

// ReadTranscript resets only a reader that has seen an abandoned entry.
func (h *host) ReadTranscript(_ context.Context, req engine.ReadRequest) (engine.Page, error) {
	from := 1 + slices.IndexFunc(h.path, func(e engine.Entry) bool { return e.ID == req.Cursor })
	to := min(from+3, len(h.path))
	page := engine.Page{Entries: h.path[from:to], More: to < len(h.path), Reset: from == 0 && req.Cursor != ""}
	if to > 0 {
		page.Cursor = h.path[to-1].ID
	}
	return page, nil
}

func (h *host) Complete(context.Context, engine.CompleteRequest) (engine.Completion, error) {
	text, err := h.model()
	return engine.Completion{Text: text}, err
}

func (h *host) call() engine.Call {
	return engine.Call{SessionID: "s", Runtime: h, RuntimeContext: &engine.RuntimeContext{TokenBudget: 400}}
}

func (h *host) accept(id string) engine.CommitTurnParams {
	e := engine.Entry{ID: id, Message: engine.NewMessage(engine.RoleUser, id), Tokens: 100}
	p := engine.CommitTurnParams{Call: h.call(), AdvancementKey: id, Messages: []engine.Entry{e}}
	if len(h.path) > 0 {
		p.Admission.ParentID = h.path[len(h.path)-1].ID
	}
	h.path = append(h.path, e)
	return p
}

func (h *host) commit(p engine.CommitTurnParams) engine.CommitStatus {
	result, err := h.ledger.CommitTurn(h.t.Context(), p)
	require.NoError(h.t, err)
	return result.Status
}

func (h *host) maintain() engine.MaintainResult {
	result, err := h.ledger.Maintain(h.t.Context(), engine.MaintainParams{Call: h.call()})
	require.NoError(h.t, err)
	return result
}

func (h *host) shown() string {
	result, err := h.ledger.Assemble(h.t.Context(), engine.AssembleParams{Call: h.call(), Messages: slices.Clone(h.path), TokenBudget: 1000})
	require.NoError(h.t, err)
	var texts []string
	for _, e := range result.Messages {
		texts = append(texts, e.Text())
	}
	return strings.Join(texts, " ")
}

func TestKeysAndNotesSurviveARestart(t *testing.T) {
	h := newHost(t, "a b")
	last := h.accept("c")
	assert.Equal(t, engine.Committed, h.commit(last))
	assert.False(t, h.maintain().Changed, "there is room yet")
	h.commit(h.accept("d"))
	assert.True(t, h.maintain().Changed)

	path := h.ledger.db.Path()
	require.NoError(t, h.ledger.Dispose(t.Context()))
	h.ledger = openAt(t, path)
	assert.Equal(t, engine.Duplicate, h.commit(last))
	assert.Equal(t, "notes c d", h.shown())
}

func TestTheCursorFillsGapsAndLateCommitsAddNothing(t *testing.T) {
	h := newHost(t, "a")
	late := h.accept("b")
	h.accept("c")
	h.commit(h.accept("d"))
	assert.Equal(t, "a b c d", h.shown())
	assert.Equal(t, engine.Committed, h.commit(late))
	assert.Equal(t, "a b c d", h.shown())
}

func TestABranchKeepsOnlyTheNotesOfWhatItShares(t *testing.T) {
	h := newHost(t, "a b c d")
	h.maintain()
	assert.Equal(t, "notes c d", h.shown())
	h.commit(h.accept("e"))
	h.path = h.path[:4]
	assert.Equal(t, "notes c d", h.shown(), "the cursor never saw e, so it does not reset")
	h.path = h.path[:3]
	h.accept("x")
	assert.Equal(t, "notes c x", h.shown())
	h.path = h.path[:1]
	assert.Equal(t, "a", h.shown())
}

func TestAPinnedEntryIsQuotedAfterTheNotes(t *testing.T) {
	h := newHost(t, "a b c d")
	h.maintain()
	h.path[0].Pinned, h.path[3].Pinned = true, true
	assert.Equal(t, "notes\n<message role=\"user\">a</message> c d", h.shown())
}

func TestAFailedModelCallOrAnEndedLeaseIsNoFailure(t *testing.T) {
	for _, cause := range []error{engine.ErrModelFailed, engine.ErrLeaseEnded, nil} {
		t.Run(fmt.Sprint(cause), func(t *testing.T) {
			h := newHost(t, "a b c d")
			h.model = func() (string, error) { return "", cause }
			assert.NotEmpty(t, h.maintain().Reason)
			result, err := h.ledger.Compact(t.Context(), engine.CompactParams{Call: h.call(), Force: true})
			require.NoError(t, err)
			assert.False(t, result.OK)
			assert.Equal(t, "a b c d", h.shown())
		})
	}
}

func TestNotesOfABranchThatWasLeftMeanwhileAreDropped(t *testing.T) {
	h := newHost(t, "a b c d")
	h.model = func() (string, error) {
		h.path = nil
		h.accept("x")
		h.accept("y")
		return h.shown(), nil
	}
	assert.False(t, h.maintain().Changed)
	assert.Equal(t, "x y", h.shown())
}

func TestMaintenanceDoesNotBringADeletedSessionBack(t *testing.T) {
	h := newHost(t, "a b c d")
	h.model = func() (string, error) {
		return "notes", h.ledger.OnSessionDeleted(t.Context(), engine.SessionDeletedParams{Call: h.call()})
	}
	h.maintain()
	assert.NoError(t, h.ledger.db.View(ifStored("s", func(book) error { return assert.AnError })))
}
