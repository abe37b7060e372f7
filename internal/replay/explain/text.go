package explain

import (
	"fmt"
	"strings"
)

// Verdict says in a sentence whether the text was there.
func (e *Explanation) Verdict() string {
	yes, no := "The model saw it in", "The model did not see it in"
	switch {
	case e.Basis == OfContext:
		yes, no = "The log has no prompt for this turn. Its context had the text in", "The log has no prompt for this turn. Its context did not have the text in"
	case e.Basis == OfRerun:
		yes, no = "The model would have seen it in the rerun's", "The model would not have seen it in the rerun's"
	case e.Basis == OfHost:
		yes, no = "The host had it for", "The host was not given it for"
	case e.Failure != "":
		yes = "It was sent, but the call failed:"
	case e.Truncated:
		yes = "It was sent, but the server seems to have read only part of"
	}
	if e.Seen {
		return fmt.Sprintf("%s %s.", yes, e.Moment)
	}
	return fmt.Sprintf("%s %s.", no, e.Moment)
}

func (m Moment) String() string {
	switch {
	case m.Call == 0 && m.Turn == 0:
		return "the history that this session began with"
	case m.Call == 0:
		return fmt.Sprint("turn ", m.Turn)
	case m.Turn == 0:
		return fmt.Sprint("call ", m.Call)
	}
	return fmt.Sprintf("call %d, of turn %d", m.Call, m.Turn)
}

// Lines gives the whole answer about the text. They hold users' words.
func (e *Explanation) Lines() []string {
	lines := []string{e.Verdict()}
	if e.Failure != "" {
		lines = append(lines, "The model's error: "+e.Failure)
	}
	if d := e.Left; d != nil {
		lines = append(lines, fmt.Sprintf("It left the prompt at %s: %s. The last to have it was %s.", d.At, d.Why, d.LastSeen))
	}
	for _, p := range e.Places {
		if e.Matched == 0 || p.Part != "message" {
			lines = append(lines, "", "In "+p.name()+":", "  "+p.Preview)
		}
	}
	for _, m := range e.Matches {
		name := fmt.Sprintf("A message (%s)", m.Role)
		if m.Position != nil {
			name = fmt.Sprintf("Message %d (%s)", *m.Position+1, m.Role)
		}
		lines = append(lines, "", name+": "+m.Why+".", "  "+m.Preview)
	}
	if e.Matched > len(e.Matches) {
		lines = append(lines, "", fmt.Sprintf("%d more messages have it.", e.Matched-len(e.Matches)))
	}
	if !e.Seen && e.Matched == 0 && e.Left == nil && len(e.Sent) > 0 {
		lines = append(lines, "No message had it by then.")
	}
	return lines
}

func (p Place) name() string {
	switch p.Part {
	case "system":
		return "the system prompt"
	case "tools":
		return fmt.Sprint("the definition of tool ", p.Index+1)
	}
	return strings.TrimSuffix(fmt.Sprintf("the prompt's message %d (%s)", p.Index+1, p.Role), " ()")
}
