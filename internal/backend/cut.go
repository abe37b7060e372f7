package backend

import (
	"cmp"

	"github.com/turnpipe/turnpipe/internal/turn"
)

const (
	// smallestUsualWindow is the least that Ollama has had as its default.
	smallestUsualWindow = 2048
	// windowUnit divides nearly every window, and few other counts.
	windowUnit = 256
)

// cutWindow is the window of a server that cuts prompts without an error. Such a server may drop
// whole messages, and so read far less than it could. The most that it has read is surely safe.
type cutWindow struct {
	mostRead int
	window   fact[int]
}

// noteRead takes the size of a prompt as the model has reported it.
func (r *Router) noteRead(model string, tokens int) {
	if tokens > r.lessons.of(r.tenant, model).cut.mostRead {
		r.lessons.change(r.tenant, model, func(known *learned) { known.cut.mostRead = max(known.cut.mostRead, tokens) })
	}
}

// learnFromCut infers a window from a prompt that was cut, and has the server asked again.
func (r *Router) learnFromCut(model string, m turn.Model, lesson turn.Lesson, cut *cutWindow) {
	b := r.backend(m.Target)
	if d := r.discoveryOf(b, model, m.Target); d != nil {
		d.doubt()
	}
	read, sent := lesson.TruncatedTo, cmp.Or(lesson.TruncatedFrom, m.Window)
	isExact := read%windowUnit == 0
	// A provider may shorten a prompt because the client asked it to. And a count that is too
	// small for a window is more likely a placeholder.
	client, overHTTP := b.(*Client)
	isKnown := r.told(b, model, m.Target).window > 0 || overHTTP && providerAt(client.base) != Provider{}
	if !isExact && (isKnown || max(read, cut.mostRead) < 2*windowUnit) {
		return
	}
	if isExact || cut.mostRead >= sent { // then the server has less room than it had
		cut.mostRead = read
	}
	window := max(cut.mostRead, read)
	if !isExact {
		window = max(window, min(smallestUsualWindow, sent/2))
	}
	cut.window.set(window, r.discoveries.now())
}
