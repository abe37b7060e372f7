package demo

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// model gives the reply that the player has set.
type model struct {
	samples []sample
	next    atomic.Pointer[object]
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const maxBytes = 1 << 20
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxBytes)) // a part of one is refused below
	request := gjson.ParseBytes(body)
	if request.Get("model").Str != "scripted" {
		http.Error(w, "this model knows only the samples", http.StatusServiceUnavailable)
		return
	}
	message, finish := m.next.Load(), "stop"
	if !request.Get("tools").Exists() {
		message = &object{"role": "assistant", "content": m.summarise(request.Get("messages.1.content").Str)}
	} else if (*message)["tool_calls"] != nil {
		finish = "tool_calls"
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{"object": "chat.completion", "model": "scripted", "choices": []object{{"index": 0, "message": message, "finish_reason": finish}}})
}

// summarise keeps the notes of the turns that are quoted, or were in the earlier summary.
func (m *model) summarise(quoted string) string {
	var notes []string
	for _, s := range m.samples {
		for _, t := range s.Turns {
			if t.Note != "" && (strings.Contains(quoted, t.Reply) || strings.Contains(quoted, t.Note)) {
				notes = append(notes, "- "+t.Note)
			}
		}
	}
	return strings.Join(notes, "\n")
}
