package protocol

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
)

// Known answers in advance what engines ask in most calls of assemble, while a reply waits.
// It is as of the call, like the context.
type Known struct {
	// TranscriptEnd is the cursor that nothing follows.
	TranscriptEnd string `json:"transcriptEnd,omitempty"`
	// NoMemory says that the memory slot is empty.
	NoMemory bool `json:"noMemory,omitempty"`
}

// knowingRuntime spares the host the requests that its call has answered, for as long as that call runs.
type knowingRuntime struct {
	remoteRuntime
	known Known
	call  context.Context
}

func (r knowingRuntime) ReadTranscript(ctx context.Context, req engine.ReadRequest) (engine.Page, error) {
	if r.call.Err() == nil && req.Cursor != "" && req.Cursor == r.known.TranscriptEnd && !req.WithSummary {
		return engine.Page{Entries: []engine.Entry{}, Cursor: req.Cursor}, nil
	}
	return r.remoteRuntime.ReadTranscript(ctx, req)
}

func (r knowingRuntime) SearchMemory(ctx context.Context, q engine.MemoryQuery) (engine.MemoryResult, error) {
	if r.call.Err() == nil && r.known.NoMemory {
		return engine.MemoryResult{Hits: []engine.MemoryHit{}}, nil
	}
	return r.remoteRuntime.SearchMemory(ctx, q)
}
