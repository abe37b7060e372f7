package turn

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// draft is a prompt on its way from an engine's result to a request body.
type draft struct {
	history, turn []engine.Entry
	// repaired is a history that is known to be valid.
	repaired []engine.Entry
	addition engine.Entry
	plan     *events.Planned
}

// Assembled takes the engine's result, and how long it took. Whatever the result
// is, what leaves here is valid: every path ends in [Step.send].
func (st *Step) Assembled(s *projections.Session, result engine.AssembleResult, took time.Duration) Output {
	if st.engineChanged {
		return st.reopen(s)
	}
	d := draft{plan: &events.Planned{AssembleMicros: took.Microseconds(), Degraded: st.engine.Degraded, Projection: result.ContextProjection}}
	if result.SystemPromptAddition != "" {
		d.addition = tokens.Entry(engine.NewMessage(engine.RoleUser, result.SystemPromptAddition))
	}
	history, shaped := st.turn.takeBack(st.forms.apply(s, result.Messages))
	history, turn := rejoin(history, append(shaped, st.turn.messages()...), st.budget.room())
	d.history, d.plan.Repaired = transcript.Repair(history, tokens.Message)
	d.repaired = d.history
	turn, repairs := transcript.Repair(turn, tokens.Message)
	d.turn, d.plan.Repaired = turn, d.plan.Repaired+repairs
	saved := st.prune(s, &d)

	turnSize := engine.TotalTokens(d.turn)
	size, limit := engine.TotalTokens(d.history)+d.addition.Tokens, st.budget.history(turnSize)
	estimate, checked := st.precheck(s, result, size, saved+engine.TotalTokens(shaped))
	isHeld := checked || st.recovery.attempts > 0 // an engine that owns compaction may send what it likes, until the provider refuses it
	if st.turn.lent > 0 && isHeld && size+turnSize > st.budget.room() && turnSize > max(st.budget.turn, st.turn.size()) {
		st.shapingFailed = true
		return st.reopen(s)
	}
	if target := st.budget.target(turnSize, pinnedTokens(d.history)); checked && st.mayCompact(s) && !st.limits.Threshold.Off && estimate > target {
		reason := engine.TargetThreshold
		if st.historyTokens = size; estimate > limit {
			reason = engine.TargetBudget
		}
		return st.compact(target, st.budget.fixed+estimate+turnSize, reason, false)
	}
	if size > limit && isHeld {
		// Trimming covers for a summariser that is down, not for an engine that will not compact.
		if c := st.compaction; c != nil && c.OK && (!c.Compacted || size >= st.historyTokens) && st.engine.ID != engine.LegacyID {
			return st.Fail(s, Refuse(CodeOverflow, "messages",
				"the history needs %d tokens and has room for %d, and the context engine %q did not compact it (%s). The history is intact",
				size, limit, st.engine.ID, orNoReason(c.Reason)))
		}
		if d.addition.Tokens > limit/2 {
			d.addition = transcript.Excerpt(d.addition, limit/2, tokens.Message)
		}
		d.history, d.plan.Trimmed = trim(d.history, limit-d.addition.Tokens, max(1, min(st.limits.Window, st.budget.total*2)/16))
	}
	st.historyTokens = size
	return st.send(s, d)
}

// precheck returns the size of history that the host judges a result by, given its
// own count and what of the result that leaves out, and whether it judges it at all.
func (st *Step) precheck(s *projections.Session, result engine.AssembleResult, counted, leftOut int) (estimate int, checked bool) {
	if st.engine.ID == engine.LegacyID {
		return counted, true
	}
	const maxEstimate = 1 << 30
	estimate = max(counted, min(result.EstimatedTokens, maxEstimate)-leftOut)
	if result.PromptAuthority == engine.AuthorityPreassembly {
		return max(estimate, engine.TotalTokens(s.Context)-leftOut), true
	}
	return estimate, !st.engine.OwnsCompaction
}

func orNoReason(reason string) string {
	if reason == "" {
		return "it gave no reason"
	}
	return brief(reason)
}

func pinnedTokens(entries []engine.Entry) (count int) {
	for i := range entries {
		if entries[i].Pinned {
			count += entries[i].Tokens
		}
	}
	return count
}

// send renders the draft within the byte budget, and logs its plan.
func (st *Step) send(s *projections.Session, d draft) Output {
	st.recovery.draft = d.copy()
	d, _ = st.recovery.refusedParts.omit(s, st.req.Chat.Model, d, st.isUsersOwn)
	d = st.onThread(s, d)
	if err := d.validate(); err != nil {
		return st.Fail(s, err)
	}
	chat, messages := st.req.Chat, pointers(d.history, d.turn...)
	prompt := wire.Prompt{
		API: chat.API, Fields: chat.Fields, System: chat.System, Tools: chat.Tools, Addition: d.addition.Text(), Messages: st.extras.weave(messages),
		Thread: threadOf(d.plan), Prefill: st.extras.prefill != nil, Memo: &st.Memo.rendered,
	}
	if len(st.tools.offered) > 0 {
		prompt.Tools = chat.API.WithTools(chat.Tools, st.tools.offered)
	}
	d.plan.Tokens = st.breakdown(messages, d)
	st.limits.capOutput(&prompt, chat, ScaleOf(s, chat.Model).ToModel(d.plan.Tokens.Total()))
	body := st.render(s, &prompt, d.plan)
	var newest int
	if limit := min(st.limits.MaxBytes, cmp.Or(st.limits.LikelyBytes, st.limits.MaxBytes)); len(body) > limit {
		var droppable []place
		droppable, newest = st.droppable(d)
		d.plan.ImagesDropped += dropAttachments(messages, droppable, len(body)-limit, max(1, limit/4))
		prompt.Messages = st.extras.weave(messages)
		d.plan.Tokens, body = st.breakdown(messages, d), st.render(s, &prompt, d.plan)
	}
	total := d.plan.Tokens.Total()
	if len(body) > st.limits.MaxBytes && !st.recovery.worthATry(len(body), newest) {
		return st.tooManyBytes(s, total, len(body)-newest, newest)
	}
	if err := st.recovery.send(total, len(body), cmp.Or(prompt.MaxOutput, chat.MaxOutput)); err != nil {
		return st.Fail(s, err)
	}

	w := newWriter(st.env, s, st.takeClaim()...)
	w.memo = st.Memo
	st.turn.log(w)
	plan := d.plan
	plan.Engine, plan.Model, plan.Renderer, plan.Budget = st.engine.ID, chat.Model, st.limits.Target.renderer().Name, st.budget.total
	plan.Parts = w.parts(prompt.Messages, s.LastPrompt, st.forms, st.turn.entries)
	plan.AsSent = st.forms.asSent && (s.HasWordings || len(st.forms.respelled) > 0)
	if st.engine.ShapesOpenTurn {
		plan.Working = st.working
	}
	plan.Trimmed += st.extras.omitted
	plan.Excerpted += st.turn.cuts() + st.turn.lentLosses(messages)
	plan.EngineTools, prompt.Tools = w.value(st.tools.literal, st.size.engineTools), chat.Tools
	w.plan(plan, prompt, st.Memo.hasher.Hash(body), st.size, st.given)
	st.Report.Losses = LossesOf(plan)
	return Output{Events: w.events, Next: CallModel{Body: body, Prefix: st.Memo.rendered.Prefix, Rounds: st.tools.rounds}}
}

func (st *Step) render(s *projections.Session, prompt *wire.Prompt, plan *events.Planned) []byte {
	prompt.System, prompt.Tools = st.Memo.own(prompt.System), st.Memo.own(prompt.Tools)
	// Chat has nothing that an edit makes void.
	if st.forms.asSent && prompt.API != wire.Common() {
		prompt.EditedFrom = st.editedFrom(s, prompt.Messages)
	}
	return st.limits.render(*prompt, plan)
}

// editedFrom compares a prompt's messages with the client's view, for [wire.Prompt].
func (st *Step) editedFrom(s *projections.Session, messages []*engine.Entry) int {
	// at is the prompt's first message, other than an extra, that has not been found in the view.
	at := -1
	advance := func() {
		at++
		for at < len(messages) && (messages[at].Role == wire.RoleSystem || messages[at] == st.extras.prefill) {
			at++
		}
	}
	advance()
	for n := range projections.WithAdded(s.Path) {
		switch {
		case at == len(messages):
			return 0
		case !isVisible(n):
		case n.Rewritten:
			return at + 1
		case n.ID == messages[at].ID:
			advance()
		case transcript.Sendable(n.Message):
			return at + 1
		}
	}
	for i := 0; at < len(messages); i++ {
		if i == len(st.turn.entries) || st.turn.entries[i].ID != messages[at].ID {
			return at + 1
		}
		advance()
	}
	return 0
}

// validate joins the history and the turn, which is a copy of all, only if a tool round may span them.
func (d draft) validate() error {
	untouched := len(d.history) == len(d.repaired) && len(d.history) > 0 && &d.history[0] == &d.repaired[0]
	if (untouched || transcript.Validate(d.history) == nil) && transcript.Validate(d.turn) == nil {
		return nil
	}
	return transcript.Validate(slices.Concat(d.history, d.turn))
}

func (st *Step) breakdown(messages []*engine.Entry, d draft) events.Breakdown {
	instructions, prefill := st.extras.tokens()
	b := events.Breakdown{System: st.size.system + instructions, Tools: st.size.allTools(), Additions: d.addition.Tokens, Turn: prefill}
	for i, e := range messages {
		switch {
		case i >= len(d.history):
			b.Turn += e.Tokens
		case e.Role == engine.RoleCompactionSummary:
			b.Summary += e.Tokens
		case e.ID == "" && st.engine.ID != engine.LegacyID && !isPruned(e):
			b.Additions += e.Tokens
		default:
			b.History += e.Tokens
		}
	}
	return b
}

func pointers(entries []engine.Entry, more ...engine.Entry) []*engine.Entry {
	list := make([]*engine.Entry, 0, len(entries)+len(more))
	for _, part := range [][]engine.Entry{entries, more} {
		for i := range part {
			list = append(list, &part[i])
		}
	}
	return list
}
