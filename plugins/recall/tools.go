package recall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

const (
	searchTool = "recall_search"
	readTool   = "recall_read"

	// foundTokens is the most that a search adds to the prompts after it.
	foundTokens = 2000
)

// tools are in every prompt of an agent, so they say little.
var tools = []engine.Tool{
	{
		Name:        searchTool,
		Description: "Search all of this conversation, with the tool output that was folded or summarised. Gives passages and their handles.",
		Parameters: `{"type":"object","properties":{"query":{"type":"string",` +
			`"description":"Words, names or paths. It may say when, such as yesterday or 3 May."}},"required":["query"]}`,
	},
	{
		Name:        readTool,
		Description: "Read an earlier message or tool result of this conversation whole, as it was then.",
		Parameters: `{"type":"object","properties":{"handle":{"type":"string","description":"An m and a number"},` +
			`"through":{"type":"string","description":"The last handle, to read several"},` +
			`"offset":{"type":"integer","description":"Where to go on, as the page before says"}},"required":["handle"]}`,
	},
}

func (r *recall) CallTool(ctx context.Context, p engine.CallToolParams) (engine.CallToolResult, error) {
	s := r.sessions.open(p.SessionID)
	defer r.sessions.close(s)
	checked, err := s.hurry(ctx, p.Runtime)
	if checked {
		defer s.unlock()
	}
	if err != nil {
		return engine.CallToolResult{}, err
	}
	if !checked || !s.caughtUp {
		return refusal(errors.New("this conversation is still being read: try again")), nil
	}
	s.followTurn(p.Messages[len(p.Messages)-min(max(0, p.OpenTurnMessageCount), len(p.Messages)):])
	var result engine.CallToolResult
	switch p.Name {
	case searchTool:
		result, err = s.search(ctx, p)
	case readTool:
		result, err = s.read(p)
	default:
		err = fmt.Errorf("there is no tool %.80q", p.Name)
	}
	if err != nil {
		return refusal(err), nil
	}
	return result, nil
}

func refusal(err error) engine.CallToolResult {
	return engine.CallToolResult{Content: []engine.Block{engine.Text(err.Error())}, IsError: true}
}

// followTurn brings the open turn's archive up to date. It is apart from the transcript's, whose
// weights for words must stay the same during a turn, so that every step recalls the same.
func (s *session) followTurn(entries []engine.Entry) {
	same := 0
	for same < min(len(entries), len(s.turn.entries)) && entries[same].ID == s.turn.entries[same].id {
		same++
	}
	if same == 0 {
		s.turn = archive{}
	}
	s.turn.truncate(same)
	for _, e := range entries[same:] {
		s.turn.add(e)
	}
	s.turn.start = len(s.archive.entries)
}

func (s *session) search(ctx context.Context, p engine.CallToolParams) (engine.CallToolResult, error) {
	query, _ := p.Arguments.Get("query").Text()
	if strings.TrimSpace(query) == "" {
		return engine.CallToolResult{}, errors.New(`"query" must be a string with the words to look for`)
	}
	waiting, cancel := halfOfTimeLeft(ctx)
	defer cancel()
	for start, more := time.Now(), true; more; {
		more = s.turn.index() && waiting.Err() == nil && time.Since(start) < maxCatchUp/3
	}
	var parts []string
	if !s.isComplete() {
		parts = append(parts, s.incompleteNotice())
	} else if !s.turn.indexed() {
		parts = append(parts, "[The latest steps are still being indexed. Search again to include them.]")
	}
	room := min(cmp.Or(p.TokenBudget, foundTokens), foundTokens) - framing(strings.Join(parts, ""))
	archives, questions := []*archive{}, []question{}
	for _, a := range []*archive{&s.archive, &s.turn} {
		if q := a.read(query, time.Now()); len(q.matches) > 0 || slices.ContainsFunc(q.periods, a.hasAnyIn) {
			archives, questions = append(archives, a), append(questions, q)
		}
	}
	for i, a := range archives {
		share := room / (len(archives) - i)
		var found *selection
		if q := questions[i]; q.periods != nil || q.named != nil {
			found = a.choose(q, len(a.entries), share, placeSet{}, true)
		} else {
			found = a.matching(query, share)
		}
		if text, size := found.quote(share); text != "" {
			parts, room = append(parts, text), room-size-tokens.Text("\n\n")
		}
	}
	if len(archives) == 0 {
		parts = append(parts, "Nothing in this conversation has those words.")
	}
	return engine.TextResult(strings.Join(parts, "\n\n")), nil
}
