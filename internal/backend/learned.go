package backend

import (
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	// lessonLasts bounds the harm of a lesson that is wrong or has become so. One that still
	// holds costs a refused call to learn again.
	lessonLasts = time.Hour
	// Each tenant has its own room for models, so that none can push out another's.
	maxLearningTenants, maxLearnedModels = 1024, 64
	// truncationWarningGap is the least time between two warnings about one model.
	truncationWarningGap = 10 * time.Minute
)

// fact is a value that holds for [lessonLasts].
type fact[T comparable] struct {
	value T
	until time.Time
}

// at returns the zero value once the fact has expired.
func (f fact[T]) at(now time.Time) (value T) {
	if now.Before(f.until) {
		return f.value
	}
	return value
}

// set reports whether the value is news. Only then does its time begin.
func (f *fact[T]) set(value T, now time.Time) bool {
	isNews := value != f.at(now)
	if isNews {
		*f = fact[T]{value, now.Add(lessonLasts)}
	}
	return isNews
}

// learned is what a model's replies have shown one tenant of it. A request can bring about any
// of this, as by an option that routes it to a smaller model, so no other tenant goes by it.
type learned struct {
	window, maxOutput fact[int]
	needsOutputCap    fact[bool]
	refused           fact[wire.Refusals]
	cut               cutWindow
	warned            time.Time
}

// lessons holds what has been learned, by tenant and model.
type lessons struct {
	tenants *lru.Cache[string, *lru.Cache[string, learned]]
	// changing lets one change be made at a time. Reads do without it.
	changing sync.Mutex
}

func newLessons() *lessons {
	tenants, _ := lru.New[string, *lru.Cache[string, learned]](maxLearningTenants) // fails only for a size below 1
	return &lessons{tenants: tenants}
}

func (l *lessons) of(tenant, model string) (known learned) {
	if models, found := l.tenants.Get(tenant); found {
		known, _ = models.Get(model)
	}
	return known
}

func (l *lessons) change(tenant, model string, change func(*learned)) {
	l.changing.Lock()
	defer l.changing.Unlock()
	models, found := l.tenants.Get(tenant)
	if !found {
		models, _ = lru.New[string, learned](maxLearnedModels)
		l.tenants.Add(tenant, models)
	}
	known, _ := models.Get(model)
	change(&known)
	models.Add(strings.Clone(model), known) // the name may be part of a large request
}

// forgetWindow drops what any tenant has learned of a server that now runs with another window.
func (l *lessons) forgetWindow(model string) {
	l.changing.Lock()
	defer l.changing.Unlock()
	for _, models := range l.tenants.Values() {
		if known, found := models.Peek(model); found {
			known.window, known.cut = fact[int]{}, cutWindow{}
			models.Add(model, known)
		}
	}
}

// Learn takes what a call has shown of a model's limits, and tells the operator what is news.
func (r *Router) Learn(model string, lesson turn.Lesson) {
	if lesson == (turn.Lesson{}) {
		return
	}
	logger := r.logger.With("model", model)
	if r.tenant != "" {
		logger = logger.With("tenant", r.tenant)
	}
	r.lessons.change(r.tenant, model, func(known *learned) {
		described, now := r.Describe(model), r.discoveries.now()
		if lesson.Window > 0 && (lesson.Window < described.Window || described.Guessed) && known.window.set(lesson.Window, now) {
			logger.Warn("the model's window is smaller than was taken: set its context-window", "window", lesson.Window)
		}
		if lesson.MaxOutput > 0 {
			isLower := known.maxOutput.set(lowest(known.maxOutput.at(now), lesson.MaxOutput), now)
			isNeeded := lesson.NeedsOutputCap && known.needsOutputCap.set(true, now)
			if isLower || isNeeded {
				logger.Warn("the model's output cap is lower than was asked for: set its max-output-tokens", "cap", lesson.MaxOutput)
			}
		}
		if known.refused.set(known.refused.at(now).With(lesson.Refused), now) {
			logger.Warn("the model refuses fields, which are now left out or renamed", "fields", lesson.Refused.Names())
		}
		if lesson.TruncatedTo == 0 {
			return
		}
		r.truncations.Inc()
		r.learnFromCut(model, described, lesson, &known.cut)
		if now.Sub(known.warned) > truncationWarningGap {
			known.warned = now
			logger.Warn("the server seems to have cut the prompt without saying so: raise its context size "+
				"(for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx), or set the model's context-window to match it",
				"reported", lesson.TruncatedTo, "window", described.Window)
		}
	})
}

// lowest takes 0 for no limit.
func lowest(a, b int) int {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
