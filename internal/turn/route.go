package turn

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Route says what a request is to the session that it has reached.
type Route int

const (
	// RouteTurn is a step of the conversation. It is also the answer when nothing shows otherwise:
	// a request that the client then goes on without leaves the transcript at that point.
	RouteTurn Route = iota
	// RouteSide is a call that a client makes beside its conversation. If the client goes on
	// from it after all, it joins the transcript then.
	RouteSide
	// RouteChild is a sub-agent's, which has a session of its own.
	RouteChild
	// RouteLost was found by its history, and the session has moved on since.
	RouteLost
)

// retryWindow is longer than an SDK waits for a reply, and then before it tries again.
const retryWindow = 15 * time.Minute

// Route needs no step to have ended, so that a side call waits for no turn. It goes by the
// shape of a request: its system prompt and tools beside the conversation's, and what it repeats.
func (r Request) Route(s *projections.Session, now time.Time) Route {
	r = r.Read()
	h, last := r.history, lastRequest(s)
	route := RouteTurn
	switch {
	case r.Found != nil && r.Found.Tips != nil && !slices.Equal(r.Found.Tips, s.Tips):
		return RouteLost
	case last == nil, r.History == HistoryDelta, r.Chat.Previous != "", r.Check() != nil, r.repeatsLatest(s, now):
	case r.Chat.Compacts:
		route = RouteSide
	case r.opensChild(s, last):
		route = RouteChild
	case h.isLone():
		route = r.routeLone(s, last)
	case h.past > 0 && r.hasOtherSetup(s, last.Plan):
		route = r.routeOtherSetup(s, last)
	}
	if route == RouteChild && r.Found != nil { // its sub-agents are found as it was, and never get here
		return RouteSide
	}
	return route
}

// repeatsLatest reports whether an SDK is retrying a request whose reply it never got.
func (r Request) repeatsLatest(s *projections.Session, now time.Time) bool {
	latest, seen := s.Latest, seenBranch(s)
	return r.Retry && r.Key == "" && latest.Reply != nil && holds(seen, latest.Reply) && latest.Reply.Position == len(seen)-1 &&
		now.Sub(latest.Answered) < retryWindow && latest.Sent == r.history.sent
}

func (r Request) opensChild(s *projections.Session, last *projections.Node) bool {
	if r.HasChild == nil || !slices.ContainsFunc(s.Subagents, func(c projections.Child) bool { return c.Derived }) {
		return false
	}
	// A task may be the conversation's own first message, handed on.
	h := r.history
	common := h.commonStart(seenBranch(s), len(h.messages))
	isApart := common == 0 || common <= h.opening() && r.hasOtherRole(s, last.Plan)
	return isApart && r.HasChild(s.ID, r.marker(s.Key).opened())
}

func (r Request) routeLone(s *projections.Session, last *projections.Node) Route {
	full := r.History == HistoryFull
	// After one request nothing shows yet whether the client resends its history.
	first := !slices.ContainsFunc(s.Path[:min(last.Position, len(s.Path))], func(n *projections.Node) bool { return isReply(n.Message) })
	if !full && last.Arrival != events.ArrivedWhole && (!first || s.Turn.ID == "") {
		return RouteTurn
	}
	// Under a key, a lone message is the usual way to send a turn, so a clock in the system prompt is no sign.
	other := full && r.hasOtherSetup(s, last.Plan) || r.hasOtherRole(s, last.Plan)
	switch {
	case !r.hasOtherTools(s, last.Plan) && r.summaryInSystem(s, seenBranch(s)) != nil:
		return RouteTurn
	case r.history.isDelegated(s, other):
		return RouteChild
	case r.followsSummary(s, last):
		return RouteTurn
	case !other && full && r.history.quotesLatestExchange(s):
		return RouteSide
	case !other, first && r.outranks(s, last):
		return RouteTurn
	}
	return RouteSide
}

// followsSummary reports whether a lone request is the conversation after its client's compaction,
// which may have rearranged the system prompt too. A request for a title quotes a reply as well, but
// in one message and without the conversation's tools.
func (r Request) followsSummary(s *projections.Session, last *projections.Node) bool {
	if r.history.throughSummary() > 0 {
		return true
	}
	hasSameTools := len(r.toolNames()) > 0 && !r.hasOtherTools(s, last.Plan)
	return hasSameTools && len(r.history.messages) > 1 && (r.quotesSideCall(s) > 0 || r.summaryTurn(s, seenBranch(s)) != nil)
}

// outranks decides between two lone requests that open a session. The conversation is the one
// that has tools, or the one that the other quotes.
func (r Request) outranks(s *projections.Session, first *projections.Node) bool {
	if theirs, own := len(toolNamesOf(s, first.Plan)), len(r.toolNames()); (theirs == 0) != (own == 0) {
		return theirs == 0
	}
	own := r.history.messages[len(r.history.messages)-1].Text()
	return isPartOf(own, first.Text()) && (own != first.Text() || first.Position > 0 || s.Turn.ID == "")
}

// isDelegated reports whether a lone message is a task that the model has just handed to a tool.
func (h *history) isDelegated(s *projections.Session, otherSetup bool) bool {
	const minTaskBytes = 12
	task := map[string]bool{}
	for _, b := range h.messages[len(h.messages)-1].Content {
		if text := strings.TrimSpace(b.Text); len(text) >= minTaskBytes || otherSetup && text != "" {
			task[text] = true
		}
	}
	recent := s.Open.Nodes
	if n := len(s.Commits); n > 0 && otherSetup { // a sub-agent in the background outlasts its parent's turn
		recent = slices.Concat(s.Commits[n-1].Nodes, recent)
	}
	for _, n := range recent {
		if !otherSetup && isUser(n.Message) && h.matches(len(h.messages)-1, n) {
			return false // the question itself, asked again
		}
		if n.Hidden {
			continue
		}
		for _, call := range cmp.Or(n.ForClient, &n.Message).ToolCalls() {
			for _, value := range call.Arguments.Members() {
				if text, _ := value.Text(); task[strings.TrimSpace(text)] {
					return true
				}
			}
		}
	}
	return false
}

// quotesLatestExchange is true of a request about the conversation, such as one for its title or
// its tags. An edit of the first message does not hold the model's latest reply.
func (h *history) quotesLatestExchange(s *projections.Session) bool {
	branch, text := slices.Concat(s.Path, s.Open.Nodes), h.messages[len(h.messages)-1].Text()
	var quoted []bool
	for _, role := range []engine.Role{engine.RoleUser, engine.RoleAssistant} {
		for _, n := range slices.Backward(branch) {
			if n.Role == role && n.Text() != "" {
				quoted = append(quoted, len(text) > len(transcript.VisibleText(n.Message)) && isPartOf(gist(n.Shown().Message)[0], text))
				break
			}
		}
	}
	return len(quoted) == 2 && quoted[0] && quoted[1]
}

// routeOtherSetup is for a history under another system prompt or other tools than the conversation's.
func (r Request) routeOtherSetup(s *projections.Session, last *projections.Node) Route {
	h, a, seen := r.history, r.align(s), seenBranch(s)
	helper := r.isHelper(s, last.Plan)
	if a.isCredible() {
		answersCalls := s.Turn.ID != "" && len(seen) > 0 && a.anchor() == seen[len(seen)-1] && !slices.ContainsFunc(h.messages[len(a.partners):], isUser)
		reply := h.sideReply(s, len(a.partners))
		adopted := reply >= 0 && slices.ContainsFunc(h.messages[reply:], isUser)
		if helper && !answersCalls && !adopted {
			return RouteSide
		}
		return RouteTurn
	}
	// Another conversation. It is this session's next, unless the present one has not ended.
	waiting := s.Turn.ID != "" && !h.passesFirstTurn()
	if _, compacted := r.placeCompacted(s, seen); !compacted && (helper && !h.passesFirstTurn() || waiting) {
		return RouteChild
	}
	return RouteTurn
}

// isHelper is true of a request with quite another system prompt, and only some of the
// conversation's tools. A change of mode keeps most of the system prompt.
func (r Request) isHelper(s *projections.Session, conversation *events.Planned) bool {
	theirs, own := map[string]bool{}, r.toolNames()
	for _, name := range toolNamesOf(s, conversation) {
		theirs[name] = true
	}
	fewerTools := len(own) < len(theirs) && !slices.ContainsFunc(own, func(name string) bool { return !theirs[name] })
	return fewerTools && r.hasForeignSystem(s, conversation)
}

func (r Request) hasOtherSetup(s *projections.Session, plan *events.Planned) bool {
	return r.Chat.System != literalValue(s, plan.System) || r.Chat.Tools != literalValue(s, plan.Tools)
}

// hasOtherRole is like [Request.hasOtherSetup], but passes over small changes.
func (r Request) hasOtherRole(s *projections.Session, plan *events.Planned) bool {
	return r.hasOtherTools(s, plan) || r.hasForeignSystem(s, plan)
}

func (r Request) hasOtherTools(s *projections.Session, plan *events.Planned) bool {
	return !slices.Equal(r.toolNames(), toolNamesOf(s, plan))
}

// hasForeignSystem is false of a system prompt in which only a date or the like has changed.
func (r Request) hasForeignSystem(s *projections.Session, plan *events.Planned) bool {
	own, theirs := systemText(r.Chat.API, r.Chat.System), systemTextOf(s, plan)
	return own != theirs && !mostlySame(own, theirs)
}

func systemText(api wire.API, system engine.JSON) string {
	return strings.Join(api.SystemTexts(system), "\n")
}

func systemTextOf(s *projections.Session, plan *events.Planned) string {
	return systemText(apiOf(plan), literalValue(s, plan.System))
}

func (r Request) toolNames() []string { return r.Chat.API.ToolNames(r.Chat.Tools) }

func toolNamesOf(s *projections.Session, plan *events.Planned) []string {
	return apiOf(plan).ToolNames(literalValue(s, plan.Tools))
}

// apiOf takes an API that only a later release has for the common one. Routing then sees another setup.
func apiOf(plan *events.Planned) wire.API {
	api, _ := wire.APINamed(plan.API)
	return cmp.Or[wire.API](api, wire.Common())
}
