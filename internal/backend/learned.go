package backend

import (
	"time"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// truncationWarningGap is the least time between two warnings about one model.
const truncationWarningGap = 10 * time.Minute

// learned is what a model's replies have shown of it. Zero means nothing.
type learned struct {
	window, maxOutput int
	needsOutputCap    bool
	refused           wire.Refusals
	cut               cutWindow
	warned            time.Time
}

// Learn takes what a call has shown of a model's limits, and tells the operator what is news.
func (r *Router) Learn(model string, lesson turn.Lesson) {
	if lesson == (turn.Lesson{}) {
		return
	}
	r.learning.Lock()
	defer r.learning.Unlock()
	before, _ := r.learned.Get(model)
	known, described := before, r.Describe(model)
	window := described.Window
	if lesson.Window > 0 && (lesson.Window < window || described.Guessed) {
		known.window = lesson.Window
		r.logger.Warn("the model's window is smaller than was taken: set its context-window", "model", model, "window", lesson.Window)
	}
	if lesson.MaxOutput > 0 {
		known.maxOutput = lowest(known.maxOutput, lesson.MaxOutput)
		known.needsOutputCap = known.needsOutputCap || lesson.NeedsOutputCap
	}
	if known.maxOutput != before.maxOutput || known.needsOutputCap != before.needsOutputCap {
		r.logger.Warn("the model's output cap is lower than was asked for: set its max-output-tokens", "model", model, "cap", lesson.MaxOutput)
	}
	known.refused = known.refused.With(lesson.Refused)
	if known.refused != before.refused {
		r.logger.Warn("the model refuses fields, which are now left out or renamed", "model", model, "fields", lesson.Refused.Names())
	}
	if lesson.TruncatedTo > 0 {
		r.truncations.Inc()
		r.learnFromCut(model, described, lesson, &known.cut)
	}
	if lesson.TruncatedTo > 0 && time.Since(known.warned) > truncationWarningGap {
		known.warned = time.Now()
		r.logger.Warn("the server seems to have cut the prompt without saying so: raise its context size "+
			"(for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx), or set the model's context-window to match it",
			"model", model, "reported", lesson.TruncatedTo, "window", window)
	}
	r.learned.Add(model, known)
}

// forgetWindow drops what was learned of a server that now runs with another window.
func (r *Router) forgetWindow(model string) {
	r.learning.Lock()
	defer r.learning.Unlock()
	if known, found := r.learned.Get(model); found {
		known.window, known.cut = 0, cutWindow{}
		r.learned.Add(model, known)
	}
}

// lowest takes 0 for no limit.
func lowest(a, b int) int {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
