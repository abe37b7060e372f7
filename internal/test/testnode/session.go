package testnode

import (
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"
)

// Session is a client of one session.
type Session struct {
	*Client
	Key string
	// Fields go into each chat request, and Headers with it.
	Fields  Object
	Headers []string
}

// Session returns a client of the session with that key.
func (c *Client) Session(key string) Session {
	return Session{Client: c, Key: key, Fields: Object{"model": "test"}}
}

// With returns s with one more field in its chat requests.
func (s Session) With(field string, value any) Session {
	s.Fields = maps.Clone(s.Fields)
	s.Fields[field] = value
	return s
}

// WithHeader returns s with one more header on its chat requests.
func (s Session) WithHeader(name, value string) Session {
	s.Headers = slices.Concat(s.Headers, []string{name, value})
	return s
}

// Keyed returns s with an idempotency key on its chat requests.
func (s Session) Keyed(key string) Session { return s.WithHeader("Idempotency-Key", key) }

// ChatPath is where the session's chat requests go.
func (s Session) ChatPath() string { return "/s/" + url.PathEscape(s.Key) + "/v1/chat/completions" }

// Path returns the session's route that ends with rest.
func (s Session) Path(rest string) string { return "/api/v1/sessions/" + url.PathEscape(s.Key) + rest }

// Chat sends messages. Like [Client.Do], it never fails the test.
func (s Session) Chat(messages ...any) Response {
	return s.Do(http.MethodPost, s.ChatPath(), s.With("messages", messages).Fields, s.Headers...)
}

// Say sends one user message, and requires a reply.
func (s Session) Say(text string) Response {
	s.T.Helper()
	return s.Chat(User(text)).OK()
}

// Post sends body to the session's route that ends with rest.
func (s Session) Post(rest string, body any) Response {
	return s.Do(http.MethodPost, s.Path(rest), body)
}

// Commit sends a host's turn.
func (s Session) Commit(key string, messages ...any) Response {
	return s.Post("/turns", Object{"advancementKey": key, "messages": messages})
}

// State requires the session to exist, and returns its description.
func (s Session) State() Response {
	s.T.Helper()
	return s.Do(http.MethodGet, s.Path(""), nil).OK()
}

// Messages returns the transcript as chat messages.
func (s Session) Messages() []gjson.Result {
	s.T.Helper()
	return s.List(s.Path("/messages?format=openai"))
}

// Texts returns the content of each message of the transcript.
func (s Session) Texts() []string {
	s.T.Helper()
	texts := []string{}
	for _, m := range s.Messages() {
		texts = append(texts, m.Get("content").String())
	}
	return texts
}

// Events returns the log's events of the given types, or all of them.
func (s Session) Events(types ...string) []gjson.Result {
	s.T.Helper()
	return slices.DeleteFunc(s.List(s.Path("/events")), func(e gjson.Result) bool {
		return len(types) > 0 && !slices.Contains(types, e.Get("type").Str)
	})
}

// System returns a system message.
func System(text string) Object { return Object{"role": "system", "content": text} }

// User returns a user message.
func User(text string) Object { return Object{"role": "user", "content": text} }

// Assistant returns an assistant message.
func Assistant(text string) Object { return Object{"role": "assistant", "content": text} }

// Calls returns an assistant message that calls a tool once for each id.
func Calls(ids ...string) Object {
	var calls []Object
	for _, id := range ids {
		calls = append(calls, Object{"id": id, "type": "function", "function": Object{"name": "read", "arguments": "{}"}})
	}
	return Object{"role": "assistant", "content": nil, "tool_calls": calls}
}

// Result returns the tool message that answers a call.
func Result(id, text string) Object {
	return Object{"role": "tool", "tool_call_id": id, "content": text}
}
