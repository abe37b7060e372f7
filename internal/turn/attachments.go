package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

func isImage(b engine.Block) bool { return b.Type == engine.BlockImage }

// isAttachment is for the blocks of a user or a tool.
func isAttachment(b engine.Block) bool { return b.Type != engine.BlockText }

func attachmentsIn(m engine.Message) (count int) {
	for i := 0; i < len(m.Content) && !isReply(m); i++ {
		if isAttachment(m.Content[i]) {
			count++
		}
	}
	return count
}

func markerFor(b engine.Block) engine.Block {
	if isImage(b) {
		return engine.Text(transcript.ImageMarker)
	}
	return engine.Text(transcript.AttachmentMarker)
}

// inlineBytes is about what an attachment adds to a request. It is 0 for one that is only a link.
func inlineBytes(b engine.Block) int {
	const maxLinkBytes = 2 << 10
	if isImage(b) || !isAttachment(b) || len(b.Extra) <= maxLinkBytes {
		return len(b.Data)
	}
	return len(b.Extra)
}

// place is where an attachment is among a prompt's messages.
type place struct{ message, block, bytes int }

// droppable returns the inline attachments that may become markers, oldest first, and the size of those
// that may not: the user's own, and else the newest of the current turn.
func (st *Step) droppable(d draft) (places []place, keptBytes int) {
	for i, e := range pointers(d.history, d.turn...) {
		own := i >= len(d.history) && st.isUsersOwn(e.Message)
		for j, b := range e.Content {
			switch size := inlineBytes(b); {
			case size == 0 || isReply(e.Message):
			case own:
				keptBytes += size
			default:
				places = append(places, place{i, j, size})
			}
		}
	}
	// A tool's newest is what the model has asked to see, so it is worth one try.
	if last := len(places) - 1; last >= 0 && places[last].message >= len(d.history) && st.recovery.attempts < 2 &&
		d.turn[places[last].message-len(d.history)].Role == engine.RoleToolResult && keptBytes+places[last].bytes < st.given.MaxBytes {
		return places[:last], keptBytes + places[last].bytes
	}
	return places, keptBytes
}

// dropAttachments turns the oldest into markers, until excess bytes are gone, and then on to a multiple
// of step, so that one cut serves several turns. It replaces elements of messages, and returns how many went.
func dropAttachments(messages []*engine.Entry, places []place, excess, step int) (dropped int) {
	changed := map[int]engine.Message{}
	for freed := 0; dropped < len(places) && (freed < excess || freed < roundUp(excess, step) && dropped < len(places)-1); dropped++ {
		p := places[dropped]
		m, copied := changed[p.message]
		if !copied {
			m = messages[p.message].Message
			m.Content = slices.Clone(m.Content)
		}
		m.Content[p.block] = markerFor(m.Content[p.block])
		changed[p.message] = m
		freed += p.bytes - len(m.Content[p.block].Text)
	}
	for i, m := range changed {
		messages[i] = new(tokens.Entry(m))
	}
	return dropped
}
