package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/projections"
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

// refusedBefore returns the user's messages with attachments in the latest prompt, if that got no reply.
// A client that keeps its own history sends them again, before whatever its user says next.
func refusedBefore(s *projections.Session) (refused []transcript.Fingerprint) {
	if last := s.TurnPrompt(s.Version); last == nil || last.Failure == nil {
		return nil
	}
	for _, e := range slices.Backward(s.LastPrompt) {
		if isReply(e.Message) {
			break
		}
		if isUser(e.Message) && attachmentsIn(e.Message) > 0 {
			refused = append(refused, transcript.FingerprintOf(e.Message))
		}
	}
	return refused
}

// isUsersOwn reports whether a message of the current turn has attachments that the user is asking
// about, which are never left out. Those that could not be sent, and that the user has gone on from, are old.
func (st *Step) isUsersOwn(turn []engine.Entry, i int) bool {
	m := turn[i].Message
	if !isUser(m) || attachmentsIn(m) == 0 {
		return false
	}
	if !slices.ContainsFunc(turn[i+1:], func(e engine.Entry) bool { return isUser(e.Message) }) {
		return true
	}
	return m.Size() <= st.given.MaxBytes && !slices.Contains(st.recovery.refusedBefore, transcript.FingerprintOf(m))
}

// place is where an attachment is among a prompt's messages.
type place struct{ message, block, bytes int }

// droppable returns the inline attachments that may become markers, oldest first, and the size of those
// that may not: the user's own, and else the newest of the current turn.
func (st *Step) droppable(d draft) (places []place, keptBytes int) {
	for i, e := range pointers(d.history, d.turn...) {
		own := i >= len(d.history) && st.isUsersOwn(d.turn, i-len(d.history))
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
