package explain

import (
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
)

// Fate says why a prompt has a message, or why it lacks one.
type Fate string

// A prompt has the message.
const (
	sentHistory Fate = "history"
	sentTurn    Fate = "turn"
	sentPinned  Fate = "pinned"
	sentSummary Fate = "summary"
	// sentMade is a message that the engine or the host wrote.
	sentMade Fate = "made"
	// sentAdded is a message that only the client's history has, such as its own summary.
	sentAdded Fate = "added"
)

// A prompt has a message that was made from it.
const (
	partlyExcerpted = Fate(engine.Excerpted)
	partlyRecalled  = Fate(engine.Recalled)
	partlyFolded    = Fate(engine.Folded)
)

// A prompt lacks it.
const (
	lostSummarised Fate = "summarised"
	lostExcluded   Fate = "excluded"
	lostPruned     Fate = "pruned"
	// lostTrimmed is for a prompt that the host had to cut. The log does not say which
	// of its missing entries the engine had left out already.
	lostTrimmed   Fate = "trimmed"
	lostEngine    Fate = "engine"
	lostBranch    Fate = "branch"
	lostRewritten Fate = "rewritten"
	lostDropped   Fate = "dropped"
	lostFailed    Fate = "failed"
	// lostUncarried is a part of a message that was sent without it.
	lostUncarried Fate = "uncarried"
)

var wordings = map[Fate]string{
	sentHistory: "sent as history",
	sentTurn:    "sent as part of the current turn",
	sentPinned:  "kept because it is pinned",
	sentSummary: "sent as the summary",
	sentMade:    "written by the engine or the host",
	sentAdded:   "sent by the client, and no part of the transcript",

	partlyExcerpted: "sent as an excerpt",
	partlyRecalled:  "recalled by the engine",
	partlyFolded:    "folded by the engine",

	lostSummarised: "replaced by a summary",
	lostExcluded:   "in no prompt: idle, empty, or not for a model",
	lostPruned:     "left out because its turn outgrew its room",
	lostTrimmed:    "left out to make the prompt fit",
	lostEngine:     "left out or changed by the engine",
	lostBranch:     "left behind by an edit or a reset",
	lostRewritten:  "replaced when an engine rewrote the transcript",
	lostDropped:    "no longer in what the client sends",
	lostFailed:     "part of a request that failed, so it never joined the transcript",
	lostUncarried:  "in a part of the message that this backend is not sent, such as reasoning",
}

func (f Fate) isSent() bool {
	return f == sentHistory || f == sentTurn || f == sentPinned || f == sentSummary || f == sentMade || f == sentAdded
}

func (f Fate) isPartial() bool {
	return f == partlyExcerpted || f == partlyRecalled || f == partlyFolded
}

// why words a fate. Reason is the engine's, or the failure's.
func (f Fate) why(reason string) string {
	if reason == "" {
		return wordings[f]
	}
	return fmt.Sprintf("%s (%s)", wordings[f], reason)
}
