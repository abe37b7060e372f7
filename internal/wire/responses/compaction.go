package responses

import (
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// A client ends its input with a trigger to have the provider compact it. The answer is one
// compaction item, which the client then sends in place of what it stands for.
const (
	compactionTrigger = "compaction_trigger"
	compaction        = "compaction"
)

// triggerText is what a model of another API gets for a trigger.
const triggerText = "This conversation is about to be replaced by your summary of it, so write that summary now, and call no tool. " +
	"Give the goal, what has been done and decided, what is still to do, and the names, paths and figures that you need to go on."

// ownSummaryPrefix begins the content of a compaction item that the gateway has made. The rest is plain text.
const ownSummaryPrefix = ownMark + ":"

// compactionItem holds what a model of another API has written for a trigger.
func compactionItem(ids *ownIDs, reply engine.Message) engine.JSON {
	summary := engine.JSONString(ownSummaryPrefix + wire.Joined(reply).Text())
	return engine.ObjectOf("type", `"`+compaction+`"`, "id", ids.next("cmp"), "encrypted_content", summary)
}

// parseCompaction makes text of an item of the gateway's, which no provider could read.
func parseCompaction(item engine.JSON, h header) engine.Message {
	b := opaqueItem(item, h)
	if summary, own := strings.CutPrefix(wire.TextOf(item.Get("encrypted_content")), ownSummaryPrefix); own {
		b = engine.Text(wire.FramedSummary(summary))
	}
	return engine.Message{Role: engine.RoleUser, Content: []engine.Block{wire.AsSummary(b)}}
}

// compactionWriter answers a trigger with a reply that comes in another API.
type compactionWriter struct{ *writer }

// Write only begins the response, since the item has no deltas.
func (w *compactionWriter) Write(head wire.Head, _ wire.Delta) []wire.Event {
	w.write(head, nil)
	return w.take()
}

func (w *compactionWriter) End(reply *wire.Reply) []wire.Event {
	w.write(reply.Head, nil)
	item := compactionItem(&w.ids, reply.Message)
	w.openItem(item)
	w.closeItem(item)
	w.done = append(w.done, item)
	return w.writer.End(reply)
}
