package recall

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

const (
	// indexPercent of a reference is for its index, with what the excerpts leave.
	indexPercent = 38
	// After mostMisses candidates that were too large for the room that is left, no more are counted.
	mostMisses = 64

	indexHeading    = "Index of the folded messages: files with the latest steps on each, other texts, and names that they hold.\n"
	excerptsHeading = "Excerpts of the folded messages, word for word and oldest first. A file may have changed since."
)

// reference is a digest's last message, of at most room tokens. It has what the next steps are likely to need
// of the folded entries, and the shown ones lack: an index of files and names, and excerpts.
func (f folder) reference(shown []engine.Entry, room int) (text string, from []engine.Source) {
	sources, there := f.sources(), textsOf(shown)
	// Sizes are added up from parts, and the whole may count a little more.
	for left := room - frameTokens - tokens.Text(indexHeading+excerptsHeading); left > 0; left = left*7/8 - 1 {
		paragraphs := f.excerpts(sources, there, left*(100-indexPercent)/100)
		excerpts := f.quote(paragraphs)
		index := f.index(sources, slices.Concat(there, []string{excerpts}), left-tokens.Text(excerpts))
		var parts []string
		if index != "" {
			parts = append(parts, indexHeading+index)
		}
		if excerpts != "" {
			parts = append(parts, excerptsHeading+excerpts)
		}
		if len(parts) == 0 {
			break
		}
		text = framed(strings.Join(parts, "\n\n"))
		if tokens.Message(engine.NewMessage(engine.RoleUser, text)) > room {
			continue
		}
		for _, p := range paragraphs {
			from = append(from, f.sourceOf(p.source.entry, p.source.entry+1, engine.Excerpted, "its lines or names were used often or lately"))
		}
		return text, slices.Compact(from)
	}
	return "", nil
}
