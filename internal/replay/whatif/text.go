package whatif

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// String returns the row as lines of text, in which all that users and engines wrote is escaped.
func (r Row) String() string {
	var out strings.Builder
	outcome := "the same"
	switch {
	case r.Refused != "":
		outcome = "refused"
	case len(r.Differences) > 0:
		outcome = "differs"
	}
	if r.Prompt == "" {
		outcome += " (no prompt was recorded)"
	}
	fmt.Fprintf(&out, "turn %d step %d: %s; %s\n", r.Turn, r.Step, outcome, sizes(r.Recorded, r.Rerun))
	writeNotes(&out, r.Notes)
	if r.Refused != "" {
		fmt.Fprintf(&out, "  refused    %s\n", escape(r.Refused))
	}
	r = r.Abridged()
	for _, d := range r.Differences {
		fmt.Fprintf(&out, "  %s\n", d)
	}
	if r.MoreDifferences > 0 {
		fmt.Fprintf(&out, "  and %d more\n", r.MoreDifferences)
	}
	return out.String()
}

func (d Difference) String() string {
	what := escape(strings.TrimSpace(d.Entry + " " + string(d.Role)))
	if d.Kind == Different && d.Recorded != d.Rerun {
		what += fmt.Sprintf(" %q is now %q", d.Recorded, d.Rerun)
	} else {
		what += fmt.Sprintf(" %q", cmp.Or(d.Recorded, d.Rerun))
	}
	if d.Moved {
		what += ", moved"
	}
	if d.Count > 1 {
		what += fmt.Sprintf(" and the next %d", d.Count-1)
	}
	if d.Last != "" {
		what += ", through " + escape(d.Last)
	}
	return fmt.Sprintf("%-9s  %s (%+d tokens)", d.Kind, what, d.Tokens)
}

// String returns the totals as lines of text.
func (t Totals) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%d of %d steps differ; %s\n", t.Different, t.Steps, sizes(t.Recorded, t.Rerun))
	if a, b := t.Scores.Recorded, t.Scores.Rerun; a.Steps > 0 {
		fmt.Fprintf(&out, "Cost %s -> %s, names %s -> %s, lines %s -> %s, user messages %s -> %s\n",
			a.Cost, b.Cost, a.Names, b.Names, a.Lines, b.Lines, a.UserMessages, b.UserMessages)
	}
	writeNotes(&out, t.Notes)
	for _, count := range []struct {
		n    int
		what string
	}{
		{t.Refused, "Steps refused"},
		{t.Unrecorded, "Steps with no recorded prompt, compared with the history as it stood"},
		{t.Placeholders, "Placeholders for answers that the log does not have"},
		{t.ModelCalls, "Calls to the upstream"},
	} {
		if count.n > 0 {
			fmt.Fprintf(&out, "%s: %d\n", count.what, count.n)
		}
	}
	return out.String()
}

func writeNotes(out *strings.Builder, notes []string) {
	for _, note := range notes {
		fmt.Fprintf(out, "  note       %s\n", escape(note))
	}
}

func sizes(recorded, rerun Size) string {
	share := func(s Size) int { return 100 * s.Reusable / max(1, s.Tokens) }
	return fmt.Sprintf("tokens %d -> %d, cacheable %d%% -> %d%%", recorded.Tokens, rerun.Tokens, share(recorded), share(rerun))
}

// escape spells out what could drive a terminal or pose as another line.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
