package replay

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Describe says in a line what an event records. It returns "" for bookkeeping that
// a timeline reads better without. The line may hold users' text.
func Describe(e events.Event) string {
	switch d := e.Data.(type) {
	case *events.Created:
		if d.Origin != nil {
			return fmt.Sprintf("%q, from session %s with %s", d.Key, d.Origin.SessionID, count(d.Origin.Length, "message")) +
				when(d.Origin.Engine.ID != "", ", and its engine %s", d.Origin.Engine.ID)
		}
		return fmt.Sprintf("%q", d.Key)
	case *events.Deleted:
		return "an earlier session under this key"
	case *events.Restored:
		return "all above is from an export of session " + d.SessionID
	case *events.Branched:
		return fmt.Sprintf("%s: the transcript now has %s%s", d.Reason, count(d.Length, "message"), when(d.SideCall != "", ", without a turn that was a side call"))
	case *events.CommandAnswered:
		return excerpt(d.Command) + ": " + excerpt(d.Answer)
	case *events.SetAside:
		return excerpt(string(d.Entry))
	case *events.SubagentPrepared:
		return fmt.Sprintf("%s, %s", d.ChildID, d.Mode) + when(d.ChildKey != "", ", as %q", d.ChildKey)
	case *events.KeyHeld:
		return "for the sub-agent " + d.ChildID
	case *events.SubagentStarted:
		return d.ChildID
	case *events.SubagentEnded:
		return d.ChildID + ", " + cmp.Or(string(d.Reason), "rolled back")
	case *events.Admitted:
		return describeEntries(d.Entries)
	case *events.Planned:
		return describePlan(d)
	case *events.Replied:
		return phrase(describeEntry(d.Entry), describeEngineResults(d), when(d.Usage.Input > 0, "billed %d in and %d out", d.Usage.Input, d.Usage.Output))
	case *events.ModelFailed:
		return d.Kind + ": " + d.Message
	case *events.StepFailed:
		if d.Partial != nil {
			return d.Reason + ", after " + excerpt(d.Partial.Text())
		}
		return d.Reason
	case *events.Committed:
		return phrase(string(d.Reason), when(d.Idle, "an idle heartbeat"), when(len(d.Entries) > 0, "%s", describeEntries(d.Entries)),
			"the transcript has "+count(d.Length, "message"))
	case *events.Compacted:
		return fmt.Sprintf("by %s, %d to %d tokens, through entry %s: %s", d.Engine, d.TokensBefore, d.TokensAfter, d.Through, excerpt(d.Summary.Summary))
	case *events.ViewChanged:
		return describeView(d)
	case *events.CompactionSkipped:
		return phrase("by "+d.Engine, when(d.Failed, "it failed"), d.Reason)
	case *events.CompactionUndone:
		return "summary " + d.Summary
	case *events.Pruned:
		return count(len(d.Entries), "message") + " of this turn cut to fit"
	case *events.Pinned:
		return phrase("entry "+d.Entry, when(!d.Pinned, "no longer"))
	case *events.Rewritten:
		return count(len(d.Entries), "message") + " by " + d.Engine
	case *events.EngineAdvanced:
		calls := []string{d.Engine, when(d.Bootstrapped, "caught up by itself"), when(d.Excused, "not there to call")}
		for _, t := range d.Timings {
			calls = append(calls, t.Point+" "+micros(t.Micros))
		}
		return phrase(calls...)
	case *events.EngineFailed:
		return fmt.Sprintf("%s in %s%s: %s", d.Engine, d.Operation, when(d.Quarantined, ", and was quarantined"), d.Cause)
	case *events.EngineChosen:
		return cmp.Or(when(d.Engine.ID != "", "%s, in place of the slot's engine", d.Engine.ID), "the slot's engine again")
	case *events.EngineRevoked:
		return d.Engine.ID + " was uninstalled, or chosen in another deployment: the slot's engine again"
	case *events.Succeeded:
		return d.Engine + " knows the session as " + d.SessionID
	case *events.LeaseAccepted:
		return d.Purpose + " by " + d.Engine
	case *events.LeaseReleased:
		return phrase(d.Lease, when(d.Expired, "expired"))
	case *events.NoticeOwed:
		return d.Method + " to " + d.Engine
	case *events.NoticeSettled:
		return when(d.Dropped != "", "given up: %s", d.Dropped)
	}
	return ""
}

func describeEngineResults(d *events.Replied) string {
	parts := []string{when(d.Hidden, "hidden from the client")}
	for _, result := range d.Results {
		parts = append(parts, fmt.Sprintf("the engine's %s %s %s", result.ToolName, cmp.Or(when(result.IsError, "failed with"), "gave"), excerpt(result.Text())))
	}
	return phrase(parts...)
}

func describePlan(p *events.Planned) string {
	author := cmp.Or(string(p.Purpose), "turn") + " by " + p.Engine
	switch p.Purpose {
	case events.PurposeSide:
		author = "the client's side call"
	case events.PurposeHost:
		author = "a host's assemble by " + p.Engine
	default:
	}
	return phrase(
		fmt.Sprintf("%s for %s: %d tokens%s (%s)", author, p.Model,
			p.Tokens.Total(), when(p.Budget > 0, " of %d", p.Budget), DescribeTokens(p.Tokens)),
		when(p.Purpose == "", "assemble %s", micros(p.AssembleMicros)),
		when(p.Trimmed > 0, "%s LEFT OUT OR CUT with no summary", count(p.Trimmed, "message")),
		when(p.Excerpted > 0, "%s of this turn left out or cut", count(p.Excerpted, "message")),
		when(p.ImagesDropped > 0, "%s left out", count(p.ImagesDropped, "image")),
		when(p.ResultsPruned > 0, "%s pruned", count(p.ResultsPruned, "tool result")),
		when(p.Repaired > 0, "%s", count(p.Repaired, "repair")),
		when(p.Degraded != "", "legacy stood in: %s", p.Degraded))
}

// DescribeTokens lists the parts that a prompt has, with their sizes.
func DescribeTokens(b events.Breakdown) string {
	part := func(name string, tokens int) string { return when(tokens > 0, "%s %d", name, tokens) }
	return phrase(part("system", b.System), part("tools", b.Tools), part("summary", b.Summary),
		part("history", b.History), part("engine additions", b.Additions), part("current turn", b.Turn))
}

func describeView(d *events.ViewChanged) string {
	entries := func(runs []events.Part) (total int) {
		for _, run := range runs {
			total += run.Count
		}
		return total
	}
	part := func(n int, what string) string { return when(n > 0, "%s %s", count(n, "message"), what) }
	return "the client's history has " + cmp.Or(phrase(
		part(entries(d.Dropped), "dropped"), part(entries(d.Restored), "back again"), part(len(d.Wordings), "in another form"), part(len(d.Added), "added"),
	), "its added messages elsewhere")
}

func describeEntries(entries []engine.Entry) string {
	if len(entries) == 0 {
		return "no new message"
	}
	return describeEntry(entries[0]) + when(len(entries) > 1, " and %d more", len(entries)-1)
}

func describeEntry(e engine.Entry) string {
	words := []string{string(e.Role) + when(e.Text() != "", " %s", excerpt(e.Text()))}
	for _, call := range e.ToolCalls() {
		words = append(words, "[calls "+call.Name+"]")
	}
	return strings.Join(words, " ")
}

func excerpt(text string) string {
	const maxRunes = 72
	text = strings.Join(strings.Fields(fmt.Sprintf("%.*s", 4*maxRunes, text)), " ")
	short := fmt.Sprintf("%.*s", maxRunes, text)
	return `"` + short + when(short != text, "…") + `"`
}

// phrase joins the parts that are not empty.
func phrase(parts ...string) (text string) {
	for _, part := range parts {
		text += when(text != "" && part != "", ", ") + part
	}
	return text
}

func when(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func count(n int, noun string) string { return fmt.Sprintf("%d %s%s", n, noun, when(n != 1, "s")) }

func micros(n int64) string { return (time.Duration(n) * time.Microsecond).String() }
