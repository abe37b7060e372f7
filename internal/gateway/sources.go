package gateway

import (
	"net/http"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	maxFindBytes = 256
	maxMatches   = 50
	// A match's preview starts up to leadBytes before it.
	leadBytes = 48
)

// fate says why a prompt has a message, or why it lacks one.
type fate string

const (
	sentHistory fate = "history"
	sentTurn    fate = "turn"
	sentPinned  fate = "pinned"
	sentSummary fate = "summary"
	// sentMade is a message that the engine or the host wrote, or cut from an entry.
	sentMade fate = "made"
	// sentAdded is a message that only the client's history has, such as its own summary.
	sentAdded fate = "added"

	lostSummarised fate = "summarised"
	lostExcluded   fate = "excluded"
	lostPruned     fate = "pruned"
	// lostTrimmed is for a prompt that the host had to cut. The log does not say which
	// of its missing entries the engine had left out already.
	lostTrimmed fate = "trimmed"
	lostEngine  fate = "engine"
	lostBranch  fate = "branch"
	lostDropped fate = "dropped"
)

// stretch is Count consecutive entries with one fate, which start at Position and end with
// the entry Last. A made message has no id, and neither it nor a summary has a position.
type stretch struct {
	Fate     fate   `json:"fate"`
	Last     string `json:"last,omitempty"`
	Position *int   `json:"position,omitempty"`
	Count    int    `json:"count"`
	Tokens   int    `json:"tokens"`
	// Role and Preview are set in a match.
	Role    engine.Role `json:"role,omitempty"`
	Preview string      `json:"preview,omitempty"`
}

// sources accounts for a turn's prompt, by the transcript of that moment.
type sources struct {
	// Sent has one element for each message after the system prompt.
	Sent    []stretch `json:"sent"`
	Omitted []stretch `json:"omitted"`
	// Summary is the id of the summary that was in force. Covers says how many entries it
	// and each earlier one of the branch stood for, by their ids.
	Summary string         `json:"summary,omitempty"`
	Covers  map[string]int `json:"covers"`
	// Matches holds the first of the Matched entries that have the text asked for.
	Matches []stretch `json:"matches"`
	Matched int       `json:"matched"`
}

func (g *Gateway) showSources(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	find := r.URL.Query().Get("find")
	if len(find) > maxFindBytes || !utf8.ValidString(find) {
		return invalid("find", "find must be at most %d bytes of UTF-8", maxFindBytes)
	}
	then, plan, err := g.Pipeline.AtPrompt(r.Context(), name, r.PathValue("id"))
	if err != nil {
		return err
	}
	if plan.Purpose != "" {
		return invalid("id", "only a turn's prompt has sources, and the purpose of this one is %q", plan.Purpose)
	}
	a := newAccount(then, plan)
	s := sources{Sent: a.sent(), Omitted: a.omitted(), Summary: a.summary, Covers: map[string]int{}, Matches: []stretch{}}
	for summary, through := range then.Summaries() {
		if then.OnPath(through) {
			s.Covers[summary.ID] = through.Position + 1
		}
	}
	if find != "" {
		s.Matches, s.Matched = a.search(regexp.MustCompile("(?i)" + regexp.QuoteMeta(find)))
	}
	return sendJSON(w, s)
}

// account judges entries against the prompt that a session has just planned.
type account struct {
	then    *projections.Session
	plan    *events.Planned
	branch  []*projections.Node
	inside  map[string]bool
	summary string
	covers  int
}

func newAccount(then *projections.Session, plan *events.Planned) *account {
	a := &account{then: then, plan: plan, branch: slices.Concat(then.Path, then.Open.Nodes), inside: map[string]bool{}}
	if summary, covers := then.Summary(); summary != nil {
		a.summary, a.covers = summary.ID, covers
	}
	for _, e := range then.LastPrompt {
		a.inside[e.ID] = true
	}
	return a
}

func (a *account) onBranch(n *projections.Node) bool {
	return n.Position < len(a.branch) && a.branch[n.Position] == n
}

func (a *account) fateOf(n *projections.Node) fate {
	_, pruned := a.then.Open.Pruned[n.ID]
	switch inside := a.inside[n.ID]; {
	case n.Added:
		return sentAdded
	case inside && n.Position >= len(a.then.Path):
		return sentTurn
	case inside && n.Pinned:
		return sentPinned
	case inside:
		return sentHistory
	case !a.onBranch(n):
		return lostBranch
	case n.Dropped:
		return lostDropped
	case n.Position < a.covers:
		return lostSummarised
	case n.Idle || !transcript.Sendable(n.Message):
		return lostExcluded
	case pruned:
		return lostPruned
	case a.plan.Trimmed > 0, a.plan.ResultsPruned > 0 && n.Role == engine.RoleToolResult, a.plan.Engine == engine.LegacyID: // legacy itself leaves nothing out
		return lostTrimmed
	}
	return lostEngine
}

func (a *account) describe(n *projections.Node) stretch {
	described := stretch{Fate: a.fateOf(n), Last: n.ID, Count: 1, Tokens: n.Form(a.plan.AsSent).Tokens}
	if !n.Added {
		described.Position = &n.Position
	}
	return described
}

func (a *account) sent() []stretch {
	list := make([]stretch, len(a.then.LastPrompt))
	for i, e := range a.then.LastPrompt {
		list[i] = stretch{Fate: sentMade, Last: e.ID, Count: 1, Tokens: e.Tokens}
		if e.Role == engine.RoleCompactionSummary {
			list[i].Fate = sentSummary
		} else if e.Role == wire.RoleSystem || a.plan.Prefill && i == len(list)-1 {
			list[i].Fate = sentAdded
		} else if n := a.then.Node(e.ID); n != nil {
			list[i] = a.describe(n)
		}
	}
	return list
}

func (a *account) omitted() []stretch {
	list := []stretch{}
	for _, n := range a.branch {
		if a.inside[n.ID] {
			continue
		}
		next := a.describe(n)
		if i := len(list) - 1; i >= 0 && list[i].Fate == next.Fate && *list[i].Position+list[i].Count == n.Position {
			list[i].Last, list[i].Count, list[i].Tokens = n.ID, list[i].Count+1, list[i].Tokens+n.Tokens
		} else {
			list = append(list, next)
		}
	}
	return list
}

// search looks through the current branch, and then the accepted turns of the others.
func (a *account) search(pattern *regexp.Regexp) (matches []stretch, total int) {
	nodes, matches := slices.Clone(a.branch), []stretch{}
	for _, commit := range a.then.Commits {
		nodes = append(nodes, slices.DeleteFunc(slices.Clone(commit.Nodes), a.onBranch)...)
	}
	for _, n := range nodes {
		text := readable(n.Form(a.plan.AsSent).Message)
		at := pattern.FindStringIndex(text)
		// The client may have taken the text out of an entry that it still sends.
		removed := at == nil && n.Sent != nil
		if removed {
			text = readable(n.Message)
			at = pattern.FindStringIndex(text)
		}
		if at == nil {
			continue
		}
		if total++; total <= maxMatches {
			match := a.describe(n)
			if removed {
				match.Fate = lostDropped
			}
			match.Role, match.Preview = n.Role, preview(text, max(0, at[0]-leadBytes))
			matches = append(matches, match)
		}
	}
	return matches, total
}
