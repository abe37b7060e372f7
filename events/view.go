package events

import "github.com/turnpipe/turnpipe/engine"

// ViewChanged records how a client's latest request differs from its last, in the part
// that both have behind them. The transcript stays as it was.
type ViewChanged struct {
	data
	// Dropped are runs of entries that the client has stopped sending, and Restored are
	// those that prompts hold again.
	Dropped  []Part    `json:"dropped,omitempty"`
	Restored []Part    `json:"restored,omitempty"`
	Wordings []Wording `json:"wordings,omitempty"`
	// Added are messages that only the client has, such as its own summary. Insertions
	// puts them, and those of earlier events, in their places.
	Added      []engine.Entry `json:"added,omitempty"`
	Insertions []Insertion    `json:"insertions,omitempty"`
}

// Insertion gives all the added messages that now follow an entry, or that come first if
// After is empty.
type Insertion struct {
	After   string   `json:"after,omitempty"`
	Entries []string `json:"entries,omitempty"`
}

// Arrival says how a client sent a request's messages. It is empty for a part of a
// history, and for new messages that the client said were new.
type Arrival string

const (
	// ArrivedWhole is a history that needed nothing from the transcript.
	ArrivedWhole Arrival = "whole"
	// ArrivedAlone is a request with no reply in it. It was taken for the next turn, and may
	// yet prove to be the start of another conversation.
	ArrivedAlone Arrival = "alone"
)

// Marks are hashes by which a request with no id can find its session.
type Marks struct {
	// Tips stand for the point that the conversation has reached, and replace the earlier ones.
	Tips []string `json:"tips,omitempty"`
	// Trail stands for one reply, and lasts as long as the session.
	Trail []string `json:"trail,omitempty"`
	// Names stand for the ids by which a client may name that reply, and last as long.
	Names []string `json:"names,omitempty"`
}
