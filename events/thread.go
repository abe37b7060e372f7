package events

// Thread says that a backend is to keep a prompt and its reply, so that a later prompt
// can continue from them. The id to continue from is in [Replied].
type Thread struct {
	// Backend is empty for the upstream.
	Backend string `json:"backend,omitempty"`
	// Previous is the response that the prompt continues, unless it starts the thread.
	Previous string `json:"previous,omitempty"`
	// Held is how many of the prompt's first messages the thread has. They are not sent.
	Held int `json:"held,omitempty"`
}
