package wire

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// DeltaKind says what a [Delta] adds to.
type DeltaKind int

// The kinds of delta.
const (
	DeltaText DeltaKind = iota
	DeltaThinking
	DeltaRefusal
	// DeltaCall begins a tool call, and DeltaArguments goes on with one.
	DeltaCall
	DeltaArguments
)

// Delta is the next piece of a reply, in no API's words.
type Delta struct {
	Kind DeltaKind
	// Text is the piece. That of a call is the start of its arguments, as JSON.
	Text string
	// Call counts the calls before the one that the delta belongs to.
	Call     int
	ID, Name string
	// Custom marks a call whose one argument, input, is free text. It comes whole.
	Custom bool
}

// Writer gives a client a reply that comes in another API.
type Writer interface {
	// Write returns the events for a delta.
	Write(Head, Delta) []Event
	// End sets the reply's envelope, and returns the events that end its stream.
	End(*Reply) []Event
}

// Outlet decides what a client gets of a reply now, later or never. The reader of an API gives it
// both its own events and the deltas that they mean. A client of that API gets the events as they
// are, and any other gets the deltas through its [Writer].
type Outlet struct {
	Call
	// Head is for the reader to fill in, before the first delta.
	Head Head
	// Err is the relay's own error, which the caller is to get untouched. Nothing is sent after it.
	Err error
	// Paused is for a reader to keep its place in, until it gets the answer to a [Reply.Continuation].
	Paused Pause

	// writer is nil if the client speaks the reader's API.
	writer Writer
	// early holds the events that open a stream, and held those that end it.
	early, held []Event
	begun       bool
	// said holds all the text so far, by kind, and arguments those of each call.
	said      [DeltaCall]strings.Builder
	arguments []*strings.Builder
	ids       map[string]bool
	// unsent is the text that no relayed event has carried yet.
	unsent string
}

// Pause is a reply as far as its provider has got with it.
type Pause struct {
	// Count is how often the provider has paused.
	Count int
	Reply Reply
	// Parts are the message's, in the reader's API.
	Parts []engine.JSON
}

// NewOutlet is for a reply in that API, or in none.
func NewOutlet(call Call, from API) *Outlet {
	o := &Outlet{Call: call, ids: map[string]bool{}}
	if call.Client != nil && call.Client.API != from {
		o.writer = call.Client.API.NewWriter(call.Client, call.Unique)
	}
	return o
}

// Translates reports whether the client speaks another API than the reader.
func (o *Outlet) Translates() bool { return o.writer != nil }

// Relays reports whether the client is streamed the reader's own events.
func (o *Outlet) Relays() bool { return o.writer == nil && o.Relay != nil }

// Open takes an event that says nothing yet. It waits for one that does, since an error often comes
// right after it, and can be acted on only while the client has been sent nothing.
func (o *Outlet) Open(e Event) {
	if o.begun || len(o.held) > 0 {
		o.Pass(e)
	} else if o.Relays() {
		o.early = append(o.early, e)
	}
}

// Pass takes an event after its deltas.
func (o *Outlet) Pass(e Event) {
	if len(o.held) > 0 {
		o.Hold(e)
	} else if o.Relays() {
		o.send(append(o.early, e))
		o.early = nil
	}
}

// Hold takes an event that tells the client that the reply is complete.
func (o *Outlet) Hold(e Event) {
	if o.Relays() {
		o.held = append(append(o.held, o.early...), e)
		o.early = nil
	}
}

func (o *Outlet) send(events []Event) {
	for i := 0; i < len(events) && o.Err == nil && o.Relay != nil; i++ {
		text := ""
		if i == len(events)-1 {
			text, o.unsent = o.unsent, ""
		}
		o.begun = true
		o.Err = o.Relay(events[i], text)
	}
}

// Say takes the next piece of text, thinking or a refusal, if there is one.
func (o *Outlet) Say(kind DeltaKind, text string) {
	if text == "" {
		return
	}
	o.said[kind].WriteString(text)
	if kind == DeltaText {
		o.unsent = text
	}
	o.write(Delta{Kind: kind, Text: text})
}

// Calls returns how many calls have been opened.
func (o *Outlet) Calls() int { return len(o.arguments) }

// CallID returns the id for the next call, which some servers leave out or repeat. A client that
// gets the server's own events has seen the id already, so a repeated one stays for that client.
func (o *Outlet) CallID(id string) string {
	if id == "" || o.writer != nil && o.ids[id] {
		id = "call_" + rand.Text()
	}
	o.ids[id] = true
	return id
}

// OpenCall takes the start of the next call.
func (o *Outlet) OpenCall(d Delta) {
	d.Kind, d.Call = DeltaCall, len(o.arguments)
	o.arguments = append(o.arguments, &strings.Builder{})
	o.arguments[d.Call].WriteString(d.Text)
	o.write(d)
}

// ExtendCall takes the next piece of a call's arguments, if there is one.
func (o *Outlet) ExtendCall(call int, piece string) {
	if piece != "" {
		o.arguments[call].WriteString(piece)
		o.write(Delta{Kind: DeltaArguments, Call: call, Text: piece})
	}
}

// CompleteCall takes all of a call's arguments. If they contradict what the client has seen, that stands.
func (o *Outlet) CompleteCall(call int, arguments string) {
	if rest, extends := strings.CutPrefix(arguments, o.arguments[call].String()); extends {
		o.ExtendCall(call, rest)
	}
}

func (o *Outlet) write(d Delta) {
	if o.writer != nil {
		o.send(o.writer.Write(o.Head, d))
	}
}

// Finish takes the whole reply, whose envelope is in the reader's API, and returns it as the client
// is to get it. CallOf gives a tool call whole, as [Outlet.OpenCall] takes it.
func (o *Outlet) Finish(reply Reply, callOf func(engine.Block) Delta) (Reply, error) {
	if o.writer == nil {
		reply.Held = o.held
		return reply, o.Err
	}
	o.Head = reply.Head
	o.catchUp(&reply.Message, callOf)
	if held := o.writer.End(&reply); o.Relay != nil {
		reply.Held = held
	}
	return reply, o.Err
}

// catchUp sends what a message has and no delta carried. Where the two contradict each other, what
// the client has seen stands.
func (o *Outlet) catchUp(m *engine.Message, callOf func(engine.Block) Delta) {
	var passed [DeltaCall]int
	calls, agrees := 0, true
	for _, b := range m.Content {
		if IsToolCall(b) {
			if calls == o.Calls() {
				o.OpenCall(callOf(b))
			} else {
				o.CompleteCall(calls, callOf(b).Text)
			}
			calls++
			continue
		}
		kind, field := Words(&b)
		words := *field
		seen := o.said[kind].String()[passed[kind]:]
		if rest, extends := strings.CutPrefix(words, seen); extends {
			o.Say(kind, rest)
		} else if !strings.HasPrefix(seen, words) {
			agrees = agrees && kind != DeltaText
			continue
		}
		passed[kind] += len(words)
	}
	if seen := o.said[DeltaText].String(); !agrees || passed[DeltaText] < len(seen) {
		others := slices.DeleteFunc(m.Content, func(b engine.Block) bool { return b.Type == engine.BlockText })
		m.Content = append([]engine.Block{engine.Text(seen)}, others...)
	}
}
