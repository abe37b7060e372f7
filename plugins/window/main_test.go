package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/enginetest"
)

func TestConformance(t *testing.T) {
	enginetest.Run(t, func(*testing.T) engine.Engine { return &window{} })
}

func TestTheSummaryAndPinnedRoundsOutlastTheWindow(t *testing.T) {
	var history []engine.Entry
	for i, role := range []engine.Role{
		engine.RoleCompactionSummary, engine.RoleUser, engine.RoleAssistant, engine.RoleToolResult, engine.RoleAssistant, engine.RoleUser,
	} {
		history = append(history, engine.Entry{ID: strconv.Itoa(i), Message: engine.NewMessage(role, "text"), Tokens: 10, Pinned: i == 3})
	}
	for budget, want := range map[int]string{0: "", 10: "0", 20: "05", 30: "023", 40: "0235", 50: "02345", 60: "012345"} {
		result, err := (&window{}).Assemble(t.Context(), engine.AssembleParams{Messages: history, TokenBudget: budget})
		require.NoError(t, err)
		var got strings.Builder
		for _, e := range result.Messages {
			got.WriteString(e.ID)
		}
		assert.Equal(t, want, got.String(), "budget %d", budget)
	}
}

func TestTheMemoryOfKeysIsBounded(t *testing.T) {
	w := &window{}
	commit := func(i int) engine.CommitStatus {
		result, _ := w.CommitTurn(t.Context(), engine.CommitTurnParams{AdvancementKey: strconv.Itoa(i)})
		return result.Status
	}
	for i := range 100_001 {
		commit(i)
	}
	assert.Equal(t, engine.Duplicate, commit(50_000))
	assert.Equal(t, 50_001, len(w.keys)+len(w.older))
}
