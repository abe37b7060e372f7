package turn_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// A parsed message is made of pieces of its request's body. So a memo that kept one would hold
// all of that body, which the cache of sessions does not count.
func TestAMemoKeepsNoRequestInMemory(t *testing.T) {
	d := newDriver(t, 100_000)
	d.check = func([]byte) error { return nil } // the test model takes no late system message
	var history []engine.Message
	var requests [][]weak.Pointer[engine.Block]
	for i := range 8 {
		history = append(history, user(fmt.Sprint("Question ", i)))
		req := d.request("", "", history...)
		for at := 0; at < len(history); at += 2 {
			rule := engine.NewMessage(wire.RoleSystem, fmt.Sprint("Rule ", at))
			req.Chat.Instructions = append(req.Chat.Instructions, wire.Instruction{Message: rule, Index: at + 1})
		}
		requests = append(requests, blocksOf(req.Chat))
		history = append(history, assistant(fmt.Sprint("Answer ", i)))
		_, err := d.chat(req, says(history[len(history)-1]))
		require.NoError(t, err)
		if i == 2 {
			d.rewrite(4, user("Shorter."))
		}
		if i == 3 {
			d.rewrite(5, assistant("Shorter."))
		}
	}
	runtime.GC()
	for i, blocks := range requests {
		require.False(t, slices.ContainsFunc(blocks, func(b weak.Pointer[engine.Block]) bool { return b.Value() != nil }), "request %d", i)
	}
	runtime.KeepAlive(d)
}

func blocksOf(req *wire.Request) (blocks []weak.Pointer[engine.Block]) {
	for _, m := range req.Messages {
		blocks = append(blocks, weak.Make(&m.Content[0]))
	}
	for _, in := range req.Instructions {
		blocks = append(blocks, weak.Make(&in.Content[0]))
	}
	return blocks
}

func (d *driver) rewrite(position int, m engine.Message) {
	replacement := engine.Replacement{EntryID: d.s.Path[position].ID, Message: m}
	batch, _, err := turn.Rewrite(d.s, d.env, "other", engine.RewriteRequest{Replacements: []engine.Replacement{replacement}})
	require.NoError(d.t, err)
	d.write(batch...)
}
