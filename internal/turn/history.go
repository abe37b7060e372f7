package turn

import (
	"slices"
	"sync/atomic"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// HistoryMode is what a client says about the messages it sends.
type HistoryMode string

const (
	// HistoryAuto finds out by comparing them with the transcript.
	HistoryAuto HistoryMode = ""
	// HistoryDelta makes all of them new.
	HistoryDelta HistoryMode = "delta"
	// HistoryFull makes them the whole history.
	HistoryFull HistoryMode = "full"
)

// Request is one chat request to a session.
type Request struct {
	Name Name
	Chat *wire.Request
	// Identities, if set, are those of Chat's messages.
	Identities []Identity
	// Key is the client's idempotency key, if it gave one.
	Key     string
	History HistoryMode
	// Heartbeat marks a turn that a timer began.
	Heartbeat bool
	// Retry says that an SDK is sending the request again.
	Retry bool
	// Identified says that Name comes from the client's own id for the conversation, so a
	// history that matches nothing is still that conversation's.
	Identified bool
	// Parent is the key of the session whose sub-agent sends the request, if that is known.
	Parent string
	// Client names the program that sends it, if that is known.
	Client string
	// Found is set if the history led to Name.
	Found *Found
	// WasUnsendable, if set, recalls what [Step.Unsendable] has returned for earlier requests.
	WasUnsendable func(Question) bool
	// HasChild, if set, reports whether a child of the session with that id has the mark. A parent's
	// own log cannot say, since a mark there would confirm a guess at a deleted child's task.
	HasChild func(sessionID, mark string) bool

	history *history
}

// Identity is that of a message as it was parsed. It may be given to an exact copy of the message too.
type Identity struct {
	projections.Identity
	// serial is no other parsed message's, however alike the two are.
	serial uint64
}

var serials atomic.Uint64

// Identify appends the identities of messages that have just been parsed.
func Identify(dst []Identity, messages []engine.Message) []Identity {
	dst = slices.Grow(dst, len(messages))
	for _, m := range messages {
		dst = append(dst, Identity{projections.IdentityOf(m), serials.Add(1)})
	}
	return dst
}

// history is a request's conversation, ready for matching.
type history struct {
	api wire.API
	// messages leave out answered commands and a prefill. Indexes are as in [wire.Request].
	messages []engine.Message
	indexes  []int
	ids      []Identity
	// past is how many of messages end with a reply. Only those can be history: a user or
	// tool message after them is new even if it was sent before, which is a regenerate.
	past int
	// prefill is set if the request ends with the start of its reply.
	prefill *engine.Message
	// instructions are the system messages among messages.
	instructions []wire.Instruction
	// digest is as in [Digest], for a request with a key.
	digest string
	// sent identifies all that decides the reply, as the client sent it and before any routing.
	sent string
	// unprefilled is what sent would be without the prefill.
	unprefilled string
}

// Read returns r with its messages identified. That takes a pass over them, which the
// functions that are then given r need not repeat.
func (r Request) Read() Request {
	if r.history != nil {
		return r
	}
	h := &history{api: r.Chat.API, messages: r.Chat.Messages, indexes: r.Chat.Indexes, ids: r.Identities, instructions: r.Chat.Instructions}
	if h.ids == nil {
		h.ids = Identify(nil, h.messages)
	}
	if r.Key != "" {
		h.digest = digestOf(h.messages, func(i int) transcript.Fingerprint { return h.ids[i].FingerprintOf(&h.messages[i]) })
	}
	h.takePrefill()
	h.dropCommands()
	h.past = len(h.messages)
	for h.past > 0 && !isReply(h.messages[h.past-1]) {
		h.past--
	}
	h.sent = h.identify(r.Chat, h.prefill)
	if h.prefill != nil {
		h.unprefilled = h.identify(r.Chat, nil)
	}
	r.history = h
	return r
}

func (h *history) takePrefill() {
	if last := len(h.messages) - 1; last >= 0 && isReply(h.messages[last]) && len(h.messages[last].ToolCalls()) == 0 {
		h.prefill = &h.messages[last]
		h.messages, h.ids = h.messages[:last], h.ids[:last]
	}
}

// Check refuses a request that leaves the model nothing to answer or to go on from.
func (r Request) Check() error {
	h := r.Read().history
	if h.past < len(h.messages) {
		return nil
	}
	last := r.Chat.Indexes[len(r.Chat.Indexes)-1]
	if h.prefill == nil {
		param := h.api.Param(last, wire.PartCalls)
		return Refuse(CodeInvalid, param, "%s are not answered: end with a tool message for each", param)
	}
	param := h.api.Param(last, wire.PartRole)
	return Refuse(CodeInvalid, param, "%s is assistant, and follows no user or tool message, so there is nothing to answer", param)
}

// isLone is true of messages that hold no reply and begin with the user's, as a conversation does.
func (h *history) isLone() bool { return h.past == 0 && len(h.messages) > 0 && isUser(h.messages[0]) }

// opening returns how many messages come before the first reply.
func (h *history) opening() int {
	if first := slices.IndexFunc(h.messages, isReply); first >= 0 {
		return first
	}
	return len(h.messages)
}

// passesFirstTurn reports whether the user speaks again after a reply.
func (h *history) passesFirstTurn() bool {
	return slices.ContainsFunc(h.messages[h.opening():], isUser)
}

// chain identifies the first n messages.
func (h *history) chain(n int) string {
	prints := make([]byte, 0, n*len(transcript.Fingerprint{}))
	for i := range h.ids[:n] {
		prints = append(prints, h.ids[i].Print[:]...)
	}
	return events.Hash(prints)
}

// identify passes over the order of the fields, which a client that encodes a retry anew may not keep.
func (h *history) identify(req *wire.Request, prefill *engine.Message) string {
	parts := []string{h.chain(len(h.messages)), req.Model, string(req.System), string(req.Tools), transcript.Meaning(req.Fields)}
	if prefill != nil {
		parts = append(parts, prefill.Text())
	}
	for _, instruction := range h.instructions {
		parts = append(parts, instruction.Text())
	}
	return events.HashStrings(parts...)
}

func isUser(m engine.Message) bool  { return m.Role == engine.RoleUser }
func isReply(m engine.Message) bool { return m.Role == engine.RoleAssistant }
