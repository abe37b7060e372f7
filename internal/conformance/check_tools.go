package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

const toolBudget = 2000

// withTools skips a check for an engine that has none.
func withTools(check func(context.Context, *trial, []engine.Tool) error) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		if len(t.client.Info().Tools) == 0 {
			return skip("it has no tools")
		}
		return check(ctx, t, t.client.Info().Tools)
	}
}

// toolCall is what a model asks of one of the engine's tools.
type toolCall struct {
	id, name  string
	arguments engine.JSON
}

func (c toolCall) String() string {
	return fmt.Sprintf("the tool %s, called with %.120s,", c.name, c.arguments)
}

// callsOf returns the calls that the tools' schemas allow, with each text for their strings.
func callsOf(tools []engine.Tool, texts ...string) (calls []toolCall) {
	for _, tool := range tools {
		var made []engine.JSON
		for _, text := range texts {
			for _, arguments := range argumentsFor(tool.Parameters, text) {
				if !slices.Contains(made, arguments) {
					made, calls = append(made, arguments), append(calls, toolCall{rand.Text(), tool.Name, arguments})
				}
			}
		}
	}
	return calls
}

// askable returns what a model might ask about: the schema's examples, and the session's words and ids.
func (s *session) askable() []string {
	entries := s.log.entries()
	return []string{"", commonWords, entries[0].ID, entries[len(entries)-1].ID, s.id(), s.key}
}

// answer is a tool's result as the model gets it.
type answer struct {
	text    string
	isError bool
}

// callTool takes an error for an answer, as a host does, but not a panic: that tells the model nothing.
func (s *session) callTool(ctx context.Context, c toolCall) (answer, error) {
	var open []engine.Entry
	if s.client.Info().ShapesOpenTurn {
		open = append(open, engine.Entry{ID: "asked-" + c.id, Message: engine.NewMessage(engine.RoleUser, openQuestion), Tokens: tokens.Text(openQuestion)})
	}
	req := s.request(protocol.CallTool, engine.CallToolParams{
		Call: s.described(turnBudget), ToolCallID: c.id, Name: c.name, Arguments: c.arguments, OpenTurnMessageCount: len(open), TokenBudget: toolBudget,
	})
	req.Context = s.contextWith(open)
	result, err := deliver[engine.CallToolResult](ctx, s, req)
	if own, is := errors.AsType[*protocol.WireError](err); is && !strings.HasPrefix(own.Message, "panic:") {
		return answer{own.Message, true}, nil
	}
	if err != nil {
		return answer{}, fmt.Errorf("%s gave no answer: %w", c, err)
	}
	for _, b := range result.Content {
		if b.Type != engine.BlockText && b.Type != engine.BlockImage {
			return answer{}, fmt.Errorf("%s answered with a block of the type %.40q. A result holds only text and images", c, b.Type)
		}
	}
	if len(result.Content) == 0 {
		return answer{}, fmt.Errorf("%s answered with no content. Tell the model what happened, also when there is nothing to show", c)
	}
	return answer{engine.Message{Content: result.Content}.Text(), result.IsError}, nil
}

// inTurn returns a session whose next turn has been assembled, as it is when a model calls a tool.
func (t *trial) inTurn(ctx context.Context, turns int) (*session, error) {
	s, err := t.played(ctx, turns)
	if err == nil {
		_, err = s.show(ctx, turnBudget)
	}
	return s, err
}

func checkToolDeclarations(_ context.Context, _ *trial, tools []engine.Tool) error {
	for _, tool := range tools {
		if strings.TrimSpace(tool.Description) == "" {
			return fmt.Errorf("the tool %s has no description, which is all that tells the model when to call it", tool.Name)
		}
		if err := checkSchema(tool.Parameters); err != nil {
			return fmt.Errorf("the tool %s is not valid: %w", tool.Name, err)
		}
	}
	return nil
}

func checkToolAnswers(ctx context.Context, t *trial, tools []engine.Tool) error {
	s, err := t.inTurn(ctx, longHistory)
	if err != nil {
		return err
	}
	answered, refusal := false, ""
	for _, c := range callsOf(tools, s.askable()...) {
		a, err := s.callTool(ctx, c)
		switch {
		case err != nil:
			return err
		case !a.isError:
			answered = true
		case refusal == "":
			refusal = fmt.Sprintf("%s answered %.200q", c, a.text)
		}
	}
	// Only the engine knows which strings are its handles, so a refusal proves no fault unless there is no string to get wrong.
	hasStrings := func(tool engine.Tool) bool {
		return !slices.Equal(argumentsFor(tool.Parameters, "a"), argumentsFor(tool.Parameters, "b"))
	}
	switch {
	case answered:
		return nil
	case slices.ContainsFunc(tools, hasStrings):
		return skip(`every call that was made up got an error: %s. Give the schema "examples" that work in any session`, refusal)
	}
	return fmt.Errorf("no tool answers a call that its schema allows: %s", refusal)
}

// checkToolRedelivery makes the same calls in two sessions, and delivers them twice in one.
func checkToolRedelivery(ctx context.Context, t *trial, tools []engine.Tool) error {
	mark := newTopic()
	var marks [2]int
	for repeats := range marks {
		s, err := t.inTurn(ctx, 2)
		if err != nil {
			return err
		}
		for _, c := range callsOf(tools, append(s.askable(), mark)...) {
			first, err := s.callTool(ctx, c)
			if err != nil {
				return err
			}
			if repeats == 0 {
				continue
			}
			second, err := s.callTool(ctx, c)
			if err != nil {
				return while("on a second delivery", err)
			}
			if second.isError && !first.isError {
				return fmt.Errorf("%s failed on its second delivery: %.200q. Any call can arrive twice, and either answer may be the one that counts", c, second.text)
			}
		}
		result, err := s.assemble(ctx, ampleBudget, openQuestion)
		if err != nil {
			return err
		}
		marks[repeats] = strings.Count(readByModel(result), mark)
	}
	if marks[1] > marks[0] {
		return fmt.Errorf("a tool that is delivered twice acts twice: assemble then shows its argument %d times, and %d after one delivery. "+
			"Store what a call changes under its toolCallId", marks[1], marks[0])
	}
	return nil
}

func checkBadArguments(ctx context.Context, t *trial, tools []engine.Tool) error {
	s, err := t.inTurn(ctx, 2)
	if err != nil {
		return err
	}
	for _, tool := range tools {
		for _, arguments := range badArgumentsFor(tool.Parameters) {
			if _, err := s.callTool(ctx, toolCall{rand.Text(), tool.Name, arguments}); err != nil {
				return fmt.Errorf("%w. Nothing checks a model's arguments against the schema: check them, and answer with an error", err)
			}
		}
	}
	return while("after tool calls with bad arguments", s.play(ctx, 1))
}

func checkToolLeaks(ctx context.Context, t *trial, tools []engine.Tool) error {
	mine, other := t.session(), t.session()
	other.key = mine.key
	for _, s := range []*session{other, mine} {
		if err := s.play(ctx, longHistory); err != nil {
			return err
		}
	}
	// No argument has a topic, so an answer that repeats its question does not pass for a leak.
	texts := slices.Concat(mine.askable(), other.askable())
	const apart = "shows text from another session. Keep all state by sessionId, and look a handle up only in the call's own session"
	if err := mine.toolsHide(ctx, callsOf(tools, texts...), other.topic, apart); err != nil {
		return err
	}
	if err := other.toolsHide(ctx, callsOf(tools, texts...), mine.topic, apart); err != nil {
		return err
	}
	abandoned := mine.topic
	mine.log.branch(0)
	mine.topic = newTopic()
	return mine.toolsHide(ctx, callsOf(tools, texts...), abandoned,
		"shows text from before a reset (/new). Read the cursor, and when a page says reset, drop what you stored")
}

func (s *session) toolsHide(ctx context.Context, calls []toolCall, topic, complaint string) error {
	if _, err := s.show(ctx, turnBudget); errors.Is(err, engine.ErrFence) { // legacy serves that turn, with no tools
		return nil
	} else if err != nil {
		return err
	}
	for _, c := range calls {
		a, err := s.callTool(ctx, c)
		if err != nil {
			return err
		}
		if strings.Contains(a.text, topic) {
			return fmt.Errorf("%s %s", c, complaint)
		}
	}
	return nil
}
