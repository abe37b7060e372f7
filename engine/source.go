package engine

// Source names entries that a message of an engine's own was made from. The host logs it with the prompt, so that
// the inspector can tell an entry that was recalled from one that was left out. The model never sees it.
type Source struct {
	// First and Last are the ids at the ends of a run of entries. Last is empty for a single one.
	First string `json:"first"`
	Last  string `json:"last,omitempty"`
	// Use is [Excerpted] if it is empty.
	Use Use `json:"use,omitempty"`
	// Reason says why the engine chose them, in a few words. The first 200 characters are kept.
	Reason string `json:"reason,omitempty"`
}

// Use says what a message does with its source.
type Use string

// The uses.
const (
	// Excerpted is a shorter or changed form, in the entry's place.
	Excerpted Use = "excerpted"
	// Recalled is a quotation, brought back because it bears on the turn.
	Recalled Use = "recalled"
	// Folded is an account of what the entries said or did.
	Folded Use = "folded"
)

// SourcesForExcerpt returns the Sources of a message that stands in for e.
func (e Entry) SourcesForExcerpt() []Source {
	if e.ID == "" {
		return e.Sources
	}
	return []Source{{First: e.ID}}
}
