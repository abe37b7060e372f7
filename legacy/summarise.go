package legacy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

const (
	// After maxCalls a compaction ends with what it has covered, and the next
	// one goes on from there.
	maxCalls = 128
	// maxOverflows is how often chunks are halved for a model whose window is
	// smaller than configured.
	maxOverflows = 6
	// minChunkTokens is the least that is worth a call.
	minChunkTokens = 64
)

// A compaction cannot end inside a tool round. After twice maxCalls it skips to the round's
// last result, which skippedResults goes before.
const skippedResults = "[Many tool results were skipped here. Say in the summary that they were not read.]\n"

var (
	// ErrNothingToDo means that the history is too short to gain from a summary.
	ErrNothingToDo = errors.New("there is too little history to summarise")
	// ErrOverflow is for a [Summariser.Ask] to wrap when a question was too long.
	ErrOverflow = errors.New("the summary model's window overflowed")
)

// Summariser writes summaries of any length of history, a chunk at a time, with
// each chunk's summary carried into the next.
type Summariser struct {
	// Window is the summary model's window, in the host's tokens.
	Window int
	// Ask calls the summary model. It returns an error for a reply that was cut off.
	Ask func(context.Context, Question) (string, error)
}

// Summary is the outcome of a [Job].
type Summary struct {
	Text string
	// Covers is how many of the job's entries Text stands for.
	Covers int
}

// Summarise runs the job. A summary that is blank, or no shorter than what it
// would replace, is an error.
func (s Summariser) Summarise(ctx context.Context, job Job) (Summary, error) {
	cut := job.cut()
	if promptTokens(job.Entries[:cut]) < minChunkTokens {
		return Summary{}, ErrNothingToDo
	}
	summary, err := s.fold(ctx, job, job.Entries[:cut])
	if err != nil {
		return Summary{}, err
	}
	given := tokens.Text(job.Earlier) + promptTokens(job.Entries[:summary.Covers])
	if size := tokens.Text(summary.Text); size >= given {
		return Summary{}, fmt.Errorf("the summary has %d tokens, no fewer than the %d it would replace", size, given)
	}
	summary.Text += latestRequest(job, summary.Covers)
	if job.Earlier != "" {
		given += summaryTokens("")
	}
	if summaryTokens(summary.Text) >= given {
		return Summary{}, ErrNothingToDo
	}
	return summary, nil
}

func summaryTokens(text string) int {
	return tokens.Message(engine.NewMessage(engine.RoleCompactionSummary, text))
}

func (s Summariser) fold(ctx context.Context, job Job, entries []engine.Entry) (Summary, error) {
	system := instructions(job, min(job.summaryTokens(), s.Window/5))
	replyRoom := min(2*job.summaryTokens(), s.Window/4)
	most := s.Window // tokens of history in one chunk
	text, at := job.Earlier, position{}
	// done is what there is to show if a later chunk fails. Without it, a history too
	// long for one deadline would be started again at every turn.
	var done Summary
	answered := false
	for calls, overflows := 0, 0; at.entry < len(entries); calls++ {
		if answered && at.offset == 0 && transcript.CanCut(entries, at.entry) {
			if done = (Summary{Text: text, Covers: at.entry}); calls >= maxCalls {
				return done, nil
			}
		}
		// A summary that a larger model wrote must still leave room for history.
		carried := tokens.Entry(engine.NewMessage(engine.RoleCompactionSummary, text))
		q := newQuestion(system, transcript.Excerpt(carried, s.Window*2/5, tokens.Message).Summary)
		if calls >= 2*maxCalls && at.offset == 0 && !transcript.CanCut(entries, at.entry+1) {
			for !transcript.CanCut(entries, at.entry+1) {
				at.entry++
			}
			q.Before += skippedResults
		}
		// Models count differently, so a tenth of the window is left unused.
		room := min(most, s.Window*9/10-replyRoom-tokens.Text(q.System+q.Before+q.After))
		if room < minChunkTokens {
			return Summary{}, fmt.Errorf("a window of %d tokens is too small to summarise in", s.Window)
		}
		next, size := q.fill(entries, at, room)
		if size == 0 { // none of these entries is quoted
			at = next
			continue
		}
		answer, err := s.Ask(ctx, q)
		switch answer = withoutReasoning(answer); {
		case errors.Is(err, ErrOverflow) && overflows < maxOverflows:
			most, overflows = size/2, overflows+1
		case err != nil && done.Covers > 0:
			return done, nil
		case err != nil:
			return Summary{}, err
		case answer == "":
			return Summary{}, errors.New("the summary model's reply was blank")
		default:
			text, at, answered = answer, next, true
		}
	}
	return Summary{Text: text, Covers: at.entry}, nil
}

var (
	reasoningStart = regexp.MustCompile(`^(?i:<(\w+:)?(think|thinking|thought|reasoning)>|\[THINK\]|◁think▷|<\|channel\|>analysis)`)
	reasoningEnd   = regexp.MustCompile(`(?i)</(\w+:)?(think|thinking|thought|reasoning)>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>`)
)

// withoutReasoning drops the reasoning that some models put before their answer. Where a chat template
// has opened it, the reply has only its end. Inside a line of the answer, such a tag is only quoted.
func withoutReasoning(answer string) string {
	for {
		answer = strings.TrimSpace(answer)
		opened, end := reasoningStart.MatchString(answer), reasoningEnd.FindStringIndex(answer)
		switch {
		case opened && end == nil:
			return ""
		case end == nil:
			return answer
		}
		before, after := answer[:end[0]], answer[end[1]:]
		startsLine, endsLine := before == "" || strings.HasSuffix(before, "\n"), after == "" || strings.HasPrefix(after, "\n")
		if !opened && !startsLine && !endsLine {
			return answer
		}
		answer = after
	}
}

const latestRequestHeading = "\n\nThe user's latest request in this part, word for word:\n"

// latestRequest quotes the request that the kept entries are still working on,
// since a model cannot be trusted to. It is empty if they start a new turn.
func latestRequest(job Job, covers int) string {
	if covers < len(job.Entries) && job.Entries[covers].Role == engine.RoleUser {
		return ""
	}
	if last := lastRequest(job.Entries[:covers]); last >= 0 {
		return latestRequestHeading + transcript.Excerpt(job.Entries[last], job.summaryTokens(), tokens.Message).Text()
	}
	// The model may have copied an older heading into its own text.
	if start := strings.LastIndex(job.Earlier, latestRequestHeading); start >= 0 {
		return job.Earlier[start:]
	}
	return ""
}
