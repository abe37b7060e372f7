package turn

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// An engine's tools (X1 to X4) are called within one step. A reply that calls only those is a hidden round: it
// and its results join the open turn, and the model is called again. The client gets one reply for all rounds.

const (
	// After maxHiddenRounds in one step the engine's tools are no longer offered. A model that
	// calls them even so is told that, and after graceRounds more the step fails.
	maxHiddenRounds = 8
	graceRounds     = 2

	unavailableTool = "This tool is not available now. Go on without it."
)

// The values of [Limits.EngineTools]. By default an engine's tools go only with a request
// that has tools of its own, since only then is the model known to take any.
const (
	OfferAuto   = "auto"
	OfferAlways = "always"
	OfferNever  = "never"
)

// CallTools asks the engine for the result of each call: [Step.ToolsCalled].
type CallTools struct {
	Calls []engine.CallToolParams
	// Relay holds events that a streaming client is due first.
	Relay []wire.Event
}

func (CallTools) isAction() {}

// engineTools is a step's state for its engine's tools.
type engineTools struct {
	// offered are those of the next prompt, and literal is their JSON.
	offered []engine.Tool
	literal engine.JSON
	// hidden holds the names whose calls the client must not see: those that have been offered
	// in this step, and those that the model knows from the history.
	hidden map[string]bool
	// rounds is nil while there are no such names.
	rounds wire.Rounds
	// reply is the one whose calls are being answered.
	reply wire.Reply
	// echo is what the client has kept of the hidden rounds of an attempt that failed.
	echo *engine.Entry
}

// offerTools chooses the tools for the next prompt.
func (st *Step) offerTools(s *projections.Session) {
	t, chat := &st.tools, st.req.Chat
	t.offered, t.literal, st.size.engineTools = nil, "", 0
	if len(st.engine.Tools) == 0 && len(s.EngineTools) == 0 {
		return
	}
	clients := st.req.toolNames()
	wanted := st.limits.EngineTools == OfferAlways || st.limits.EngineTools != OfferNever && chat.HasTools()
	// The words of a hidden round begin the client's reply, which would spoil a prefill or a JSON value.
	if wanted && st.extras.prefill == nil && !chat.Structured && st.hiddenRounds() < maxHiddenRounds {
		t.offered = slices.DeleteFunc(slices.Clone(st.engine.Tools), func(tool engine.Tool) bool { return slices.Contains(clients, tool.Name) })
	}
	if t.hidden == nil {
		t.hidden = map[string]bool{}
	}
	for name := range s.EngineTools {
		t.hidden[name] = !slices.Contains(clients, name)
	}
	for _, tool := range t.offered {
		t.hidden[tool.Name] = true
	}
	if len(t.offered) > 0 {
		text, _ := json.Marshal(t.offered) // they have been decoded from JSON
		t.literal, _ = engine.ParseJSON(text)
		st.size.engineTools = countOnce(s, st.Memo, t.literal, func() int { return tokens.Text(string(t.literal)) })
	}
	if t.rounds == nil && len(t.hidden) > 0 {
		t.rounds = chat.API.NewRounds(chat, func(name string) bool { return t.hidden[name] })
	}
}

// withEngineTools returns a request's tools with those of a plan's literal.
func withEngineTools(api wire.API, tools, literal engine.JSON) (engine.JSON, error) {
	if literal == "" {
		return tools, nil
	}
	var more []engine.Tool
	if err := json.Unmarshal([]byte(literal), &more); err != nil {
		return "", err
	}
	return api.WithTools(tools, more), nil
}

// hiddenRounds counts those that the step has had, or has taken over from an attempt that failed.
func (st *Step) hiddenRounds() (count int) {
	for _, e := range slices.Backward(st.turn.entries) {
		if !e.IsHidden() {
			break
		}
		if isReply(e.Message) {
			count++
		}
	}
	return count
}

// takeEcho is for a client that keeps the items of a stream which was cut, and sends them again. What looks like
// a prefill is then only the reasoning and the words of hidden rounds, and the request is a retry.
func (st *Step) takeEcho(s *projections.Session) {
	h := *st.req.history
	if h.prefill == nil || len(s.Latest.Rounds) == 0 {
		return
	}
	var said []string
	for _, m := range s.Latest.Rounds {
		if isReply(m) {
			said = append(said, strings.Fields(m.Text())...)
		}
	}
	echo := *h.prefill
	h.prefill, h.sent = nil, h.unprefilled
	if h.sent == s.Latest.Sent && strings.HasPrefix(strings.Join(said, ""), strings.Join(strings.Fields(echo.Text()), "")) {
		st.req.history, st.tools.echo = &h, &engine.Entry{Message: echo}
	}
}

// hiddenCalls returns those of a reply that are the engine's, and whether the client has none.
func (t *engineTools) hiddenCalls(reply engine.Message) (calls []engine.Block, only bool) {
	all := reply.ToolCalls()
	calls = slices.DeleteFunc(slices.Clone(all), func(call engine.Block) bool { return !t.hidden[call.Name] })
	return calls, len(calls) > 0 && len(calls) == len(all)
}

// callTools asks for the results of the calls that an engine is there to answer.
func (st *Step) callTools(reply wire.Reply) Output {
	t := &st.tools
	t.reply = reply
	calls, only := t.hiddenCalls(reply.Message)
	var next CallTools
	if only {
		next.Relay = t.rounds.Continue(reply)
	}
	budget := max(minEngineTokens, min(st.budget.turn, st.budget.working())/4/len(calls))
	for _, call := range calls {
		if slices.ContainsFunc(t.offered, func(tool engine.Tool) bool { return tool.Name == call.Name }) {
			next.Calls = append(next.Calls, engine.CallToolParams{ToolCallID: call.ID, Name: call.Name, Arguments: call.Arguments, TokenBudget: budget})
		}
	}
	return Output{Next: next}
}

// ToolsCalled takes the engine's results by the ids of their calls. A call that has none gets an error.
func (st *Step) ToolsCalled(s *projections.Session, results map[string]engine.CallToolResult) Output {
	reply := st.tools.reply
	calls, only := st.tools.hiddenCalls(reply.Message)
	var answers []engine.Message
	for _, call := range calls {
		answers = append(answers, hiddenResult(call, results))
	}
	if !only {
		return st.finish(s, reply, answers)
	}
	replied := st.replied(s, reply, hidden(reply.Message))
	replied.Hidden, replied.Results = true, st.env.entries(answers...)
	logged := []events.Event{st.env.Event(replied)}
	if rounds := st.hiddenRounds() + 1; rounds > maxHiddenRounds+graceRounds {
		return st.failAfter(s, logged, Refuse(CodeToolLoop, "",
			"the model has called only the context engine's tools %d times in a row, though they were no longer offered", rounds))
	}
	// A reply is progress, so the next round has the tries of a new step. It keeps what refusals have taught.
	r := st.recovery
	st.recovery = recovery{ceiling: r.ceiling, refusedParts: r.refusedParts, refusedFields: r.refusedFields}
	st.turn, st.compaction = nil, nil
	return Output{Events: logged, Next: Resume{}}
}

// UnavailableTool is the result of a call that no engine is there to answer.
func UnavailableTool() engine.CallToolResult {
	return engine.CallToolResult{Content: []engine.Block{engine.Text(unavailableTool)}, IsError: true}
}

func hiddenResult(call engine.Block, results map[string]engine.CallToolResult) engine.Message {
	result, answered := results[call.ID]
	if !answered {
		result = UnavailableTool()
	}
	// Some providers refuse an empty text.
	content := slices.DeleteFunc(slices.Clone(result.Content), func(b engine.Block) bool { return !isImage(b) && strings.TrimSpace(b.Text) == "" })
	if len(content) == 0 {
		content = []engine.Block{engine.Text("[The tool gave no output.]")}
	}
	return hidden(engine.Message{Role: engine.RoleToolResult, ToolCallID: call.ID, ToolName: call.Name, Content: content, IsError: result.IsError})
}

func hidden(m engine.Message) engine.Message {
	m.Extra = m.Extra.With(engine.HiddenMember, "true")
	return m
}

// withEngineResults puts the results that an engine gave to a reply's calls before those of the client.
func withEngineResults(s *projections.Session, branch []*projections.Node, fresh []engine.Message) []engine.Message {
	if len(branch) == 0 {
		return fresh
	}
	reply := branch[len(branch)-1]
	if isOpen := !s.OnPath(reply) && s.Turn.ID != ""; len(reply.EngineResults) == 0 || !isOpen && leadingResults(fresh) == 0 {
		return fresh
	}
	return slices.Concat(reply.EngineResults, fresh)
}

func withoutHidden(nodes []*projections.Node) []*projections.Node {
	return slices.DeleteFunc(nodes, func(n *projections.Node) bool { return n.Hidden })
}
