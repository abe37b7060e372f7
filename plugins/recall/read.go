package recall

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

const (
	// A page has at most pageTokens, of which pageFraming are for its headings and its last line.
	pageTokens, pageFraming = 25_000, 100
	// maxBytesPerToken is more than ordinary text reaches.
	maxBytesPerToken = 6
)

// span is what a call to read asks for. The offset is in bytes of the first message.
type span struct {
	first, last handle
	offset      int
}

func parseSpan(arguments engine.JSON, newest handle) (s span, err error) {
	value := func(name string) string {
		if text, isText := arguments.Get(name).Text(); isText {
			return text
		}
		return strings.TrimSuffix(string(arguments.Get(name)), "null")
	}
	var valid bool
	if s.first, valid = parseHandle(value("handle")); !valid || s.first > newest {
		return s, fmt.Errorf(`"handle" is %.40q, and must be one of m1 to m%d`, value("handle"), newest)
	}
	if s.last, valid = parseHandle(cmp.Or(value("through"), value("handle"))); !valid || s.last < s.first {
		return s, fmt.Errorf(`"through" is %.40q, and must be one of m%d to m%d`, value("through"), s.first, newest)
	}
	s.last = min(s.last, newest)
	if s.offset, err = strconv.Atoi(cmp.Or(value("offset"), "0")); err != nil || s.offset < 0 {
		return s, fmt.Errorf(`"offset" is %.40q, and must be the number that the page before gave`, value("offset"))
	}
	return s, nil
}

// read returns a page of messages as the transcript has them, and says how to get the next.
func (s *session) read(p engine.CallToolParams) (engine.CallToolResult, error) {
	asked, err := parseSpan(p.Arguments, handle(len(s.archive.entries)+len(s.turn.entries)))
	if err != nil {
		return engine.CallToolResult{}, err
	}
	if size := len(s.recordOf(asked.first).text); asked.offset > size {
		return engine.CallToolResult{}, fmt.Errorf(`"offset" is %d, and %s ends at %d`, asked.offset, asked.first, size)
	}
	room := max(pageFraming/2, min(cmp.Or(p.TokenBudget, pageTokens), pageTokens)-pageFraming)
	var page []string
	for h, offset := asked.first, asked.offset; h <= asked.last; h, offset = h+1, 0 {
		r := s.recordOf(h)
		start := runeStart(r.text, offset)
		text := fitting(r.text[start:], room)
		isWhole := start+len(text) == len(r.text)
		if h > asked.first && (!isWhole || room <= 0) {
			page = append(page, goOn(span{h, asked.last, 0}))
			break
		}
		part := fmt.Sprintf("%s %s%s:\n%s", h, r.label, dated(r.minute), cmp.Or(fenced(text), "(no text)"))
		page, room = append(page, part), room-tokens.Text(part)-1
		if !isWhole {
			page = append(page, goOn(span{h, asked.last, start + len(text)}))
			break
		}
	}
	result := engine.TextResult(strings.Join(page, "\n\n"))
	if asked.first == asked.last && asked.offset == 0 {
		result.Content = append(result.Content, imagesOf(p.Messages, s.recordOf(asked.first).id)...)
	}
	return result, nil
}

func (s *session) recordOf(h handle) *record {
	if inTurn := int(h) - 1 - len(s.archive.entries); inTurn >= 0 {
		return &s.turn.entries[inTurn]
	}
	return &s.archive.entries[h-1]
}

// fitting returns the start of a text that has at most room tokens. It ends with a line if it can.
func fitting(text string, room int) string {
	end := runeStart(text, min(len(text), max(0, room)*maxBytesPerToken))
	for size := tokens.Text(text[:end]); size > room && end > 0; size = tokens.Text(text[:end]) {
		end = runeStart(text, end*max(0, room)/size*31/32)
	}
	if line := strings.LastIndexByte(text[:end], '\n'); end < len(text) && line > end/2 {
		end = line + 1
	}
	return text[:end]
}

func goOn(next span) string {
	through := ""
	if next.last > next.first {
		through = fmt.Sprintf(`,"through":"m%d"`, next.last)
	}
	return fmt.Sprintf(`[There is more. Call %s with {"handle":"m%d"%s,"offset":%d}.]`, readTool, next.first, through, next.offset)
}

func dated(minute int32) string {
	if minute == 0 {
		return ""
	}
	return timeOf(minute).Format(", 2 January 2006 15:04 UTC")
}

// imagesOf returns an entry's, if it is in the context. The archive keeps none.
func imagesOf(context []engine.Entry, id string) []engine.Block {
	at := slices.IndexFunc(context, func(e engine.Entry) bool { return e.ID == id })
	if at < 0 || !transcript.Sendable(context[at].Message) {
		return nil
	}
	var images []engine.Block
	for _, b := range context[at].Content {
		if isImage(b) {
			images = append(images, engine.Block{Type: b.Type, Data: b.Data, MIMEType: b.MIMEType, URL: b.URL})
		}
	}
	return images
}
