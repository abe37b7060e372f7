package handlers

import (
	"time"

	"github.com/turnpipe/turnpipe/internal/turn"
)

const (
	// maxLearnedModels bounds the models whose real limits are remembered.
	maxLearnedModels = 1024
	// truncationWarningGap is the least time between two warnings about one model.
	truncationWarningGap = 10 * time.Minute
)

// learned is what a model's replies have shown of it. Zero means nothing.
type learned struct {
	window, maxOutput int
	needsOutputCap    bool
	warned            time.Time
}

// limits returns a model's configured limits, lowered to what it has been seen to take.
func (p *Pipeline) limits(model string) turn.Limits {
	settings := p.settings()
	limits, _ := settings.Model(model)
	if settings.SummaryModel == "" && len(settings.SummaryFallbacks) == 0 && p.isProgram(model) {
		limits.Threshold.Off = true // there is nothing to summarise with
	}
	seen, _ := p.learned.Get(model)
	limits.Window, limits.MaxOutput = lowest(limits.Window, seen.window), lowest(limits.MaxOutput, seen.maxOutput)
	limits.NeedsOutputCap, limits.MaxWait = seen.needsOutputCap, settings.MaxRetryWait
	return limits
}

// learn changes what is known of a model, and reports whether that is news.
func (p *Pipeline) learn(model string, change func(*learned)) bool {
	p.learning.Lock()
	defer p.learning.Unlock()
	before, _ := p.learned.Get(model)
	after := before
	change(&after)
	p.learned.Add(model, after)
	return after != before
}

// learnFrom takes what a step has found out so far.
func (p *Pipeline) learnFrom(model string, report turn.Report) {
	p.learnWindow(model, report.Window)
	p.learnOutputCap(model, report.MaxOutput, report.NeedsOutputCap)
	if report.TruncatedTo > 0 {
		p.warnOfTruncation(model, report.TruncatedTo)
	}
}

// learnWindow takes the window that a provider's refusal named, or 0.
func (p *Pipeline) learnWindow(model string, window int) {
	if window > 0 && window < p.limits(model).Window {
		p.learn(model, func(l *learned) { l.window = lowest(l.window, window) })
		p.cfg.Logger.Warn("the model's window is smaller than is configured", "model", model, "window", window)
	}
}

// learnOutputCap takes the cap that a provider's refusal named, or 0, and whether requests
// without one need it too. It reports whether that is news.
func (p *Pipeline) learnOutputCap(model string, limit int, needed bool) bool {
	news := limit >= turn.MinOutputCap && p.learn(model, func(l *learned) {
		l.maxOutput, l.needsOutputCap = lowest(l.maxOutput, limit), l.needsOutputCap || needed
	})
	if news {
		p.cfg.Logger.Warn("the model's output cap is lower than was asked for: set its max-output-tokens", "model", model, "cap", limit)
	}
	return news
}

func (p *Pipeline) warnOfTruncation(model string, read int) {
	p.metrics.truncations.Inc()
	due := p.learn(model, func(l *learned) {
		if time.Since(l.warned) > truncationWarningGap {
			l.warned = time.Now()
		}
	})
	if due {
		p.cfg.Logger.Warn("the server seems to have cut the prompt without saying so: raise its context size "+
			"(for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx), or lower the model's context-window to match it",
			"model", model, "reported", read, "window", p.limits(model).Window)
	}
}

// lowest takes 0 for no limit.
func lowest(a, b int) int {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
