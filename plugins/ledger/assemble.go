package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

// Assemble shows the notes and the entries after them. It calls no model: if the notes
// lag behind, the oldest entries that they do not cover yet are left out.
func (l *ledger) Assemble(ctx context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	if _, err := l.catchUp(ctx, p.Call); err != nil {
		return engine.AssembleResult{}, err
	}
	var notes string
	var recent []engine.Entry
	err := l.db.View(ifStored(p.SessionID, func(b book) (err error) {
		notes, _ = b.latestNotes()
		recent, err = b.tail(ctx, p.TokenBudget)
		return err
	}))
	if err != nil {
		return engine.AssembleResult{}, err
	}
	// Pins change without the cursor's notice, so they come from the host's context.
	pinned := slices.DeleteFunc(p.Messages, func(e engine.Entry) bool { return !e.Pinned || !transcript.Sendable(e.Message) })
	overflows := engine.TotalTokens(recent) > p.TokenBudget
	// What cannot fit goes first, since a repair counts what it adds.
	recent, _ = transcript.Repair(recent[transcript.Recent(recent, p.TokenBudget):], tokens.Message)
	if notes != "" || overflows || engine.TotalTokens(recent) > p.TokenBudget {
		reserved := min(preface(notes, pinned, nil, p.TokenBudget).Tokens, p.TokenBudget/2)
		recent = recent[transcript.Recent(recent, p.TokenBudget-reserved):]
	}
	room := p.TokenBudget - engine.TotalTokens(recent)
	if first := transcript.Excerpt(preface(notes, pinned, recent, p.TokenBudget), room, tokens.Message); first.Summary != "" && first.Tokens <= room {
		recent = slices.Insert(recent, 0, first)
	}
	return engine.AssembleResult{Messages: recent, EstimatedTokens: engine.TotalTokens(recent)}, nil
}

// preface is the notes, and a quotation of each pinned entry that is not shown.
func preface(notes string, pinned, shown []engine.Entry, budget int) engine.Entry {
	parts, isShown := []string{notes}, map[string]bool{}
	for _, e := range shown {
		isShown[e.ID] = true
	}
	for _, pin := range pinned {
		if !isShown[pin.ID] {
			parts = append(parts, transcript.Quote(pin.Message))
		}
	}
	text := transcript.Clip(strings.TrimSpace(strings.Join(parts, "\n")), budget*maxBytesPerToken)
	if text == "" {
		return engine.Entry{}
	}
	return tokens.Entry(engine.NewMessage(engine.RoleCompactionSummary, text))
}

// tail returns the entries after the notes. It reads back no further than the first
// whole tool round past budget, however long the session is.
func (b book) tail(ctx context.Context, budget int) (entries []engine.Entry, err error) {
	_, covered := b.latestNotes()
	for position := b.length() - 1; position >= covered; position-- {
		e, err := b.entry(position)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		entries = append(entries, e)
		if budget -= e.Tokens; budget < 0 && e.Role != engine.RoleToolResult {
			break
		}
	}
	slices.Reverse(entries)
	return entries, nil
}
