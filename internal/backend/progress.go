package backend

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// maxKeepAliveBytes is longer than any line of data that says nothing.
const maxKeepAliveBytes = 1 << 10

// progress tells a reply that is arriving from one that is only kept alive: by white space,
// comments, pings or empty chunks. Its zero value is ready.
type progress struct {
	// line is the start of the line that has not ended yet.
	line []byte
	// inPing says that the next data belongs to an event that is named as a keep-alive.
	inPing bool
}

// madeBy takes the next bytes of a body, and reports whether they bring anything of the reply.
func (p *progress) madeBy(piece []byte) (made bool) {
	for {
		end := indexLineEnd(piece)
		if end < 0 {
			p.extend(piece)
			isLong := len(p.line) == maxKeepAliveBytes && p.line[0] != ':'
			return made || isLong && len(bytes.TrimSpace(piece)) > 0
		}
		p.extend(piece[:end])
		made = p.endLine(made)
		piece = piece[end+1:]
	}
}

func (p *progress) extend(piece []byte) {
	if len(p.line) == 0 {
		piece = bytes.TrimLeft(piece, " \t")
	}
	p.line = append(p.line, piece[:min(len(piece), maxKeepAliveBytes-len(p.line))]...)
}

// endLine reports whether there has been progress, with this line or before it.
func (p *progress) endLine(made bool) bool {
	line := p.line
	p.line = p.line[:0]
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimSpace(value)
	switch string(field) {
	case "", "id", "retry":
		return made
	case "event":
		p.inPing = isPing(string(value))
		return made
	case "data":
		named := p.inPing
		p.inPing = false
		return made || !named && (len(line) == maxKeepAliveBytes || !saysNothing(value))
	}
	return true
}

func isPing(name string) bool {
	switch name {
	case "ping", "keepalive", "keep-alive", "heartbeat", "response.in_progress", "response.queued":
		return true
	}
	return false
}

// saysNothing reports whether an event's data is a ping, or a chunk of chat with nothing in it.
func saysNothing(data []byte) bool {
	event := gjson.ParseBytes(data)
	choices := event.Get("choices")
	if !choices.IsArray() {
		return len(data) == 0 || event.Raw == "{}" || isPing(event.Get("type").Str)
	}
	empty := true
	choices.ForEach(func(_, choice gjson.Result) bool {
		delta := choice.Get("delta")
		empty = delta.Exists()
		delta.ForEach(func(name, value gjson.Result) bool {
			empty = name.Str == "role" || value.String() == "" || value.Raw == "[]"
			return empty
		})
		return empty
	})
	return empty
}
