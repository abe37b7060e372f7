package anthropic

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxPauses bounds what one reply can cost. The API pauses after about ten rounds of its own tools.
const maxPauses = 8

// goesOn reports whether the gateway is to continue the message. A client of this API does that itself.
func (r *reader) goesOn() bool {
	return r.stopReason() == "pause_turn" && r.out.Translates() && len(r.blocks) > 0 && r.out.Paused.Count < maxPauses
}

// pause returns the request that continues a message: the first, with all that the model has written since.
func (r *reader) pause(sofar wire.Reply, parts []engine.JSON) []byte {
	r.out.Paused = wire.Pause{Count: r.out.Paused.Count + 1, Parts: parts, Reply: sofar}
	request, blocks := engine.JSON(r.out.Body), replyBlocks(sofar.Message)
	messages := slices.Collect(request.Get("messages").Elements())
	if last := len(messages) - 1; last >= 0 && messages[last].Get("role") == `"assistant"` { // a prefill
		blocks = append(contentBlocks(messages[last].Get("content")), blocks...)
		messages = messages[:last]
	}
	messages = append(messages, engine.ObjectOf("role", `"assistant"`, "content", blockArray(blocks)))
	if container := r.message.Get("container").Get("id"); container != "" && request.Get("container") == "" {
		request = request.With("container", container)
	}
	return []byte(request.With("messages", wire.Array(messages)))
}

// ranTools reports whether the API went over the prompt more than once for a message.
func ranTools(m engine.Message, usage engine.JSON) bool {
	return wire.CountsAny(usage.Get("server_tool_use")) || len(slices.Collect(usage.Get("iterations").Elements())) > 1 ||
		slices.ContainsFunc(m.Content, func(b engine.Block) bool { return b.Extra.Get(extraKey).Get("tool_use_id") != "" })
}
