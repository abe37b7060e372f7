package turn

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// What a user asks about is never left out: a request that cannot be sent with it is refused. But a
// client that keeps its own history sends that again, before whatever its user says next, and would be
// refused for ever. So the host remembers such a question, and it becomes old once the user adds to it.

const unsendableText = "[A part of this message was left out here, since it is too long for the context window.]"

// Question identifies the blocks that a tenant's user has sent in one turn, up to one of them.
type Question [sha256.Size]byte

// questions yields each block of the user's in the turn, with the question that ends at it.
func (st *Step) questions() iter.Seq2[engine.Block, Question] {
	return func(yield func(engine.Block, Question) bool) {
		hash := sha256.New()
		fmt.Fprintf(hash, "%q", st.req.Name.Tenant)
		for _, e := range st.turn.entries {
			for i := 0; i < len(e.Content) && isUser(e.Message); i++ {
				b := e.Content[i]
				// A client that joins messages may end the first with a new line.
				for _, part := range []string{strings.TrimSpace(b.Text), b.Data, b.URL, string(b.Extra)} {
					fmt.Fprintf(hash, "%d:%s", len(part), part)
				}
				if !yield(b, Question(hash.Sum(nil))) {
					return
				}
			}
		}
	}
}

// Unsendable returns the turn's question, if the error that ended the step may be because of it.
func (st *Step) Unsendable(err error) (last Question, is bool) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		is = refusal.Code == CodeOverflow || refusal.Code == CodeTooLarge
	} else if failure, ok := errors.AsType[*wire.Failure](err); ok {
		is = failure.Cause == wire.CauseImage || failure.Cause == wire.CauseAttachment || failure.Cause == wire.CauseCeiling
	}
	if !is || st.turn == nil {
		return last, false
	}
	for _, question := range st.questions() {
		last = question
	}
	return last, true
}

// oldBlocks returns those of a question that could not be sent, and that the user has since added to.
func (st *Step) oldBlocks() map[engine.Block]bool {
	if st.recovery.oldBlocks != nil || st.req.WasUnsendable == nil {
		return st.recovery.oldBlocks
	}
	var blocks []engine.Block
	old, refused := 0, false
	for b, question := range st.questions() {
		if refused {
			old = len(blocks)
		}
		blocks, refused = append(blocks, b), st.req.WasUnsendable(question)
	}
	st.recovery.oldBlocks = map[engine.Block]bool{}
	for i, b := range blocks {
		st.recovery.oldBlocks[b] = i < old // one that the user has sent again is new
	}
	return st.recovery.oldBlocks
}

// isUsersOwn reports whether a message of the current turn has attachments that the user is asking about.
func (st *Step) isUsersOwn(m engine.Message) bool {
	return isUser(m) && slices.ContainsFunc(m.Content, func(b engine.Block) bool { return isAttachment(b) && !st.oldBlocks()[b] })
}

// leaveOut turns old blocks into markers, the largest first, until the user's messages fit in room.
func (t *openTurn) leaveOut(old map[engine.Block]bool, room int) {
	type part struct{ entry, block, tokens int }
	var parts []part
	for i, e := range t.shown {
		for j := 0; e != nil && isUser(e.Message) && j < len(e.Content); j++ {
			if old[e.Content[j]] {
				parts = append(parts, part{i, j, tokens.Message(engine.Message{Role: e.Role, Content: e.Content[j : j+1]})})
			}
		}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(b.tokens, a.tokens) })
	changed, excess := map[int][]engine.Block{}, t.usersSize()-room
	for _, p := range parts {
		if excess <= 0 || p.tokens <= stubTokens {
			break
		}
		if changed[p.entry] == nil {
			changed[p.entry] = slices.Clone(t.shown[p.entry].Content)
		}
		changed[p.entry][p.block], excess = engine.Text(unsendableText), excess-p.tokens+stubTokens
	}
	for i := range t.shown {
		if content := changed[i]; content != nil {
			m := t.shown[i].Message
			m.Content = content
			t.show(i, new(tokens.Entry(m)))
		}
	}
}
