package turn

import (
	"regexp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/projections"
)

var titleWord = regexp.MustCompile(`(?i)\btitle\b`)

// titleIn returns the title that a side call's reply gives its conversation, if it does. No client marks
// such a call. Its reply is an object with a title, or else a short line after instructions that open by asking for one.
func titleIn(reply engine.Message, instructions ...string) string {
	const maxReplyBytes, maxLineBytes, openingBytes = 1024, 120, 300
	text := transcript.VisibleText(reply)
	if len(text) > maxReplyBytes {
		return ""
	}
	if object, err := engine.ParseJSON([]byte(strings.TrimPrefix(strings.Trim(text, "`"), "json"))); err == nil && object.IsObject() {
		title, _ := object.Get("title").Text()
		return projections.Headline(title)
	}
	asks := func(text string) bool { return titleWord.MatchString(text[:min(len(text), openingBytes)]) }
	if len(text) > maxLineBytes || strings.Contains(text, "\n") || !slices.ContainsFunc(instructions, asks) {
		return ""
	}
	return projections.Headline(strings.Trim(text, `"“”*# `))
}

// title goes by the user messages that end the request, since what comes before them is the conversation.
func (c *sideCall) title(reply engine.Message) string {
	instructions := []string{systemText(c.req.Chat.API, c.req.Chat.System)}
	for _, m := range slices.Backward(c.req.history.messages) {
		if !isUser(m) {
			break
		}
		instructions = append(instructions, m.Text())
	}
	return titleIn(reply, instructions...)
}

// titleOfTurn is for a turn that has proved to be a side call, of which asked is the request's last entry.
func titleOfTurn(s *projections.Session, asked *projections.Node) string {
	branch := slices.Concat(s.Path, s.Open.Nodes)
	next := slices.Index(branch, asked) + 1
	if next == 0 || next == len(branch) || asked.Plan == nil {
		return ""
	}
	instructions := []string{systemTextOf(s, asked.Plan), asked.Text()}
	if before := asked.Parent; before != nil && isUser(before.Message) {
		instructions = append(instructions, before.Text())
	}
	return titleIn(branch[next].Message, instructions...)
}
