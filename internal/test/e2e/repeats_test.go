package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestFaultC_IdenticalTurnsAreNeitherMergedNorDoubled(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	for i := range 50 {
		assert.Equal(t, "committed", s.Commit(fmt.Sprint(i), dialogue("and?", "ok")...).OK().Get("status").Str)
	}
	ids := column(s.List(s.Path("/messages")), "id")
	for i := range 50 {
		if i == 7 {
			s.Commit("7", dialogue("and?", "changed")...).Refused(http.StatusConflict, `"7"`)
		} else {
			assert.Equal(t, "duplicate", s.Commit(fmt.Sprint(i), dialogue("and?", "ok")...).OK().Get("status").Str)
		}
	}
	assert.Equal(t, ids, column(s.List(s.Path("/messages")), "id"))

	history := append(slices.Repeat([]string{"and?", "ok"}, 50), "and?")
	reply := s.Chat(dialogue(history...)...).OK()
	assert.Equal(t, append(history, reply.Text()), s.Texts())
	assert.Equal(t, ids, column(s.List(s.Path("/messages")), "id")[:100])

	edited := slices.Clone(history)
	edited[15] = "changed"
	reply = s.Chat(dialogue(edited...)...).OK()
	assert.Equal(t, ids[99], reply.Header.Get("X-Session-Branched"))
	assert.Equal(t, edited, sentTexts(lastTurnCall(g)))
	assert.Equal(t, append(history, reply.Text()), s.Texts())
}

func TestFaultC_AGrowingHistoryIsStoredOnce(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s, history := g.Session("a"), []any{tn.System("Be brief."), tn.User("go")}
	scriptTurns(g, callingTools("c0"), callingTools("c1"), callingTools("c2"), callingTools("c3"))
	for i := range 5 {
		reply := s.Chat(history...).OK()
		assert.Empty(t, reply.Header.Get("X-Session-Branched"))
		assert.Len(t, lastTurnCall(g).Messages, len(history))
		history = append(history, reply.Get("choices.0.message").Value(), tn.Result(fmt.Sprint("c", i), "same"))
	}
	assert.JSONEq(t, jsonText(t, history[1:11]), fetch(g, s.Path("/messages?format=openai")).Get("data").Raw)
	assert.Equal(t, slices.Repeat([]string{"1"}, 5), column(s.Events("step.admitted"), "data.entries.#"))
	assert.Len(t, s.Events("turn.committed"), 1)
}

func TestFaultC_TimestampsNeverDecideOrder(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	var texts []string
	for i, timestamp := range []any{9000, 9000, nil, 1000, 4e12, 5} {
		texts = append(texts, fmt.Sprint("q", i), fmt.Sprint("a", i))
		s.Commit(fmt.Sprint(i), tn.Object{"role": "user", "content": texts[2*i], "timestamp": timestamp},
			tn.Object{"role": "assistant", "content": texts[2*i+1], "timestamp": 1}).OK()
	}
	g.Restart()
	assert.Equal(t, texts, s.Texts())
	s.Say("now")
	assert.Equal(t, append(texts, "now"), sentTexts(lastTurnCall(g)))
}
