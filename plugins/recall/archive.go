package recall

import (
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

const (
	// A message up to wholeBytes is one passage, and a longer one is cut into pieces of pieceBytes.
	wholeBytes = 900
	pieceBytes = 600
	// A stretch of conversation ends after a pause, or at a number of passages.
	stretchPause    = time.Hour
	stretchPassages = 32

	maxSpeakerBytes = 64
)

// archive is a transcript, cut into passages and indexed.
type archive struct {
	// start is the position of its first entry in the transcript.
	start   int
	entries []record
	// places maps an entry's id to its position.
	places   map[string]int
	passages []passage
	// words has a document for each of the first passages. The others are not found yet.
	words search.Index
	// speakers lists who has said anything. A passage refers to one by its place.
	speakers []speaker
	bytes    int
}

// record is what the archive keeps of an entry.
type record struct {
	id, text string
	// first is the number of its first passage, or of the next entry's if it has none.
	first int
	// label says who spoke, and minute is as in a passage.
	label  string
	minute int32
	role   engine.Role
	// tokens is the host's count.
	tokens int
	// typed and toolWork are as [isTyped] and [isToolWork] say.
	typed, toolWork bool
	// spokenTokens is the size of text, and isJSON says that it has JSON's escapes.
	spokenTokens int
	isJSON       bool
}

type speaker struct {
	label string
	role  engine.Role
	// name is empty for a role or a tool.
	name name
	// since is the first entry that they said.
	tokens, since int
}

// passage is a message, or a piece of a long one.
type passage struct {
	entry, start, end int32
	speaker, stretch  int32
	// tokens is the size of its text.
	tokens int32
	// minute is when it was said, since 1970, or 0 if that is not known.
	minute int32
	// prior is its promise whatever the question.
	prior float32
	// framed says that it is quoted in fences or beside a gap marker.
	framed bool
}

func (a *archive) text(p *passage) string { return a.entries[p.entry].text[p.start:p.end] }

func (a *archive) size() int { return a.bytes + a.words.Bytes() }

// add appends the transcript's next entry, and leaves its words to [archive.index]. It copies
// the text, since an entry's strings are parts of a whole page.
func (a *archive) add(e engine.Entry) {
	r := record{id: strings.Clone(e.ID), first: len(a.passages), label: "not for the model", minute: minuteOf(e.Timestamp)}
	var speaker int32
	if transcript.Sendable(e.Message) {
		speaker = a.speakerOf(e.Message)
		r.label, r.role = a.speakers[speaker].label, a.speakers[speaker].role
		r.text, r.tokens, r.typed, r.toolWork = strings.Clone(spoken(e.Message)), e.Tokens, isTyped(&e), isToolWork(&e.Message)
		r.spokenTokens = textTokens(e, r.text)
		r.isJSON = slices.ContainsFunc(e.Content, isCall) || e.Role == engine.RoleToolResult && r.text != "" && strings.ContainsAny(r.text[:1], `{["`)
	}
	if a.places == nil {
		a.places = map[string]int{}
	}
	a.places[r.id], a.entries, a.bytes = len(a.entries), append(a.entries, r), a.bytes+r.size()
	if strings.TrimSpace(r.text) == "" || e.IsHidden() { // the engine's own tools only repeat what is here
		return
	}
	p := passage{entry: int32(len(a.entries) - 1), speaker: speaker, minute: r.minute}
	limit := pieceBytes
	if len(r.text) <= wholeBytes {
		limit = wholeBytes
	}
	for piece := range search.Split(r.text, limit) {
		p.start, p.end, p.stretch = p.end, p.end+int32(len(piece)), a.stretchOf(p)
		p.tokens, p.framed = int32((r.spokenTokens*len(piece)+len(r.text)-1)/len(r.text)), len(piece) < len(r.text) || needsFence(piece)
		a.passages = append(a.passages, p)
	}
}

// indexBatch passages are indexed in one step.
const indexBatch = 256

// index makes the next passages findable, and reports whether any are left. It takes some
// milliseconds whatever the messages' sizes, so that its caller can stop in time.
func (a *archive) index() (more bool) {
	for end := min(len(a.passages), a.words.Len()+indexBatch); a.words.Len() < end; {
		p := &a.passages[a.words.Len()]
		r, text := &a.entries[p.entry], a.text(p)
		if r.isJSON {
			text = search.Unescape(text)
		}
		p.prior = priorOf(text, a.words.Add(text), r.spokenTokens)
	}
	return !a.indexed()
}

func (a *archive) indexed() bool { return a.words.Len() == len(a.passages) }

// indexedEntries counts the first entries, all of whose passages can be found.
func (a *archive) indexedEntries() int {
	if a.indexed() {
		return len(a.entries)
	}
	return int(a.passages[a.words.Len()].entry)
}

// size allows for the record's passages.
func (r record) size() int { return 240 + len(r.text) + len(r.text)/8 }

func isCall(b engine.Block) bool { return b.Type == engine.BlockToolCall }

// spoken returns the text that an entry can be recalled by. Reasoning is left out.
func spoken(m engine.Message) string {
	lines := []string{m.Text()}
	for _, b := range m.Content {
		if isCall(b) {
			lines = append(lines, "[calls "+b.Name+" with "+string(b.Arguments)+"]")
		}
	}
	return strings.TrimLeft(strings.Join(lines, "\n"), "\n")
}

// textTokens works from the host's count where it can, since counting would be most of
// what indexing costs. Otherwise a long text is taken to be as dense as its start.
func textTokens(e engine.Entry, text string) int {
	const sampleBytes = 16 << 10
	if len(e.Content) == 1 && e.Content[0].Type == engine.BlockText && e.Tokens > 0 && e.Size()-len(text) < sampleBytes {
		e.Content = nil
		return max(1, e.Tokens-tokens.Message(e.Message))
	}
	if len(text) <= sampleBytes {
		return tokens.Text(text)
	}
	return int(int64(tokens.Text(text[:sampleBytes])) * int64(len(text)) / sampleBytes)
}

func (a *archive) speakerOf(m engine.Message) int32 {
	const maxSpeakers = 256
	s := speaker{role: engine.Role(strings.Clone(string(m.Role))), label: string(m.Role), since: len(a.entries)}
	clean := func(name string) string {
		return strings.ToValidUTF8(strings.Join(strings.Fields(name[:min(len(name), maxSpeakerBytes)]), " "), "")
	}
	name := clean(m.Name)
	switch {
	case m.Role == engine.RoleToolResult:
		s.label, name = strings.TrimSpace("tool "+clean(m.ToolName)), ""
	case name != "":
		s.label = name
	}
	find := func() int {
		return slices.IndexFunc(a.speakers, func(known speaker) bool { return known.label == s.label && known.role == s.role })
	}
	i := find()
	if i < 0 && len(a.speakers) >= maxSpeakers {
		s.label, name = string(m.Role), ""
		i = find()
	}
	if i < 0 {
		s.label, s.name, s.tokens = strings.Clone(s.label), nameOf(strings.Clone(name)), tokens.Text(s.label+":")
		i, a.speakers = len(a.speakers), append(a.speakers, s)
	}
	return int32(i)
}

func minuteOf(millis int64) int32 {
	const year5000 = 95_617_584_000_000
	if millis < 0 || millis > year5000 {
		return 0
	}
	return int32(millis / time.Minute.Milliseconds())
}

// dayOf is 0 for a time that is not known.
func dayOf(minute int32) int32 { return min(minute, 1) + minute/(24*60) }

func timeOf(minute int32) time.Time { return time.Unix(int64(minute)*60, 0).UTC() }

// stretchOf places the next passage.
func (a *archive) stretchOf(p passage) int32 {
	n := len(a.passages)
	if n == 0 {
		return 0
	}
	last := a.passages[n-1]
	paused := time.Duration(max(p.minute-last.minute, last.minute-p.minute)) >= stretchPause/time.Minute
	if paused || n >= stretchPassages && a.passages[n-stretchPassages].stretch == last.stretch {
		return last.stretch + 1
	}
	return last.stretch
}

// truncate keeps only the first n entries.
func (a *archive) truncate(n int) {
	if n >= len(a.entries) {
		return
	}
	first := a.entries[n].first
	for _, r := range a.entries[n:] {
		a.bytes -= r.size()
		delete(a.places, r.id)
	}
	a.entries, a.passages = slices.Delete(a.entries, n, len(a.entries)), a.passages[:first]
	a.speakers = slices.DeleteFunc(a.speakers, func(s speaker) bool { return s.since >= n })
	a.words.Truncate(first)
}

// passagesBefore counts the passages of the first n entries.
func (a *archive) passagesBefore(n int) int {
	if n >= len(a.entries) {
		return len(a.passages)
	}
	return a.entries[n].first
}
