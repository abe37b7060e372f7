package engine

import "context"

// Memory is a plugin for the memory slot. Engines reach the selected one through
// [Runtime.SearchMemory].
type Memory interface {
	// Info needs only an id and a name.
	Info() Info
	Search(context.Context, MemoryQuery) (MemoryResult, error)
}

// MemoryQuery asks for what bears on a text.
type MemoryQuery struct {
	Query string `json:"query"`
	// Limit is the most hits wanted: 8 unless set, and at most 100.
	Limit int `json:"limit,omitempty"`
	// TokenBudget bounds the result's SystemPromptAddition: 1,000 unless set.
	TokenBudget int `json:"tokenBudget,omitempty"`
	// Tenant is set by the host, whatever an engine asks for.
	Tenant string `json:"tenant,omitempty"`
}

// MemoryResult is what a search found, best first.
type MemoryResult struct {
	Hits []MemoryHit `json:"hits"`
	// SystemPromptAddition is ready for an [AssembleResult]. If the plugin gives
	// none, the host makes it from the hits.
	SystemPromptAddition string `json:"systemPromptAddition,omitempty"`
}

// MemoryHit is one passage.
type MemoryHit struct {
	Text string `json:"text"`
	// Source says where it is from, such as a file and a line.
	Source string  `json:"source,omitempty"`
	Score  float64 `json:"score,omitempty"`
}
