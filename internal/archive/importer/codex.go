package importer

import (
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

// codexNotes is the member of an item in which Codex keeps its own notes of it.
const codexNotes = "internal_chat_message_metadata_passthrough"

func isCodex(j engine.JSON) bool {
	kind := textOf(j.Get("type"))
	return j.Get("payload").IsObject() && slices.Contains([]string{"session_meta", "response_item", "event_msg", "turn_context", "compacted"}, kind)
}

// readCodex reads a rollout, whose response items are the input of a request to the Responses API.
func (f *File) readCodex(all values) error {
	f.Format = codex
	lines, err := readLines(all)
	if err != nil {
		return err
	}
	standing, err := f.followCodex(lines)
	if err != nil {
		return err
	}
	var itemLines []*logLine
	var items []engine.JSON
	unreadable := 0
	for _, l := range standing {
		payload := l.Get("payload")
		if isCodexItem(l) {
			itemLines, items = append(itemLines, l), append(items, payload.Without(codexNotes))
			l.rest = l.With("payload", engine.ObjectOf(codexNotes, payload.Get(codexNotes)))
			continue
		}
		l.summary = codexSummary(payload)
		if l.summary == "" {
			unreadable++
		}
	}
	if unreadable > 0 {
		f.warn("Set aside %d compaction(s) that only their provider can read. The session has the messages that they stood for.", unreadable)
	}
	// The API reads a last item as something to answer, so another goes after it.
	request, problem := parseAs(responses.API, "input", append(items, `{"role":"user","content":"end"}`)...)
	if problem != nil {
		return faultIn(itemLines, "input", problem)
	}
	for i, m := range request.Messages {
		if at := request.Indexes[i]; at < len(itemLines) {
			itemLines[at].messages = append(itemLines[at].messages, m)
		}
	}
	return f.addLines(lines)
}

// isCodexItem is true of a part of the conversation. Codex sends its instructions anew, and no model its
// snapshots. A reply to its request for a summary comes again in the compaction.
func isCodexItem(l *logLine) bool {
	item := l.Get("payload")
	return l.Get("type") == `"response_item"` && l.Get("metadata").Get("compaction_output") != "true" &&
		!slices.Contains([]string{"system", "developer"}, textOf(item.Get("role"))) &&
		!slices.Contains([]string{"ghost_snapshot", "configuration_update", "other"}, textOf(item.Get("type")))
}

// withoutSummaryReply is for versions that do not mark the reply which a compaction is made of.
func withoutSummaryReply(standing []*logLine, summary string) []*logLine {
	end := len(standing) - 1
	if end < 0 || standing[end].Get("payload").Get("role") != assistantRole {
		return standing
	}
	reply := textOf(firstElement(standing[end].Get("payload").Get("content")).Get("text"))
	if reply == "" || !strings.HasSuffix(summary, "\n"+reply) && summary != reply {
		return standing
	}
	for end > 0 && standing[end-1].Get("payload").Get("type") == `"reasoning"` {
		end--
	}
	return standing[:end]
}

// saysUserSpoke is true of the event that follows the user's own message, in either of its forms.
func saysUserSpoke(event engine.JSON) bool {
	return event.Get("type") == `"user_message"` || event.Get("type") == `"item_completed"` && event.Get("item").Get("type") == `"UserMessage"`
}

// followCodex returns the items and compactions that no rewind has taken back. A rewind is an event that
// counts the user's turns, or the start of a file that goes on from a line of an earlier one.
func (f *File) followCodex(lines []*logLine) (standing []*logLine, _ error) {
	// turns holds the places in standing where the user spoke. Codex gives its own notes that role too.
	var turns []int
	lastUser, threads := -1, map[engine.JSON]bool{}
	rewind := func(keep int) {
		for _, l := range standing[keep:] {
			l.left = true
		}
		before, _ := slices.BinarySearch(turns, keep)
		standing, turns, lastUser = standing[:keep], turns[:before], -1
	}
	for _, l := range lines {
		switch kind, payload := textOf(l.Get("type")), l.Get("payload"); {
		case kind == "compacted":
			standing = append(withoutSummaryReply(standing, textOf(payload.Get("message"))), l)
		case isCodexItem(l):
			if payload.Get("role") == userRole {
				lastUser = len(standing)
			}
			standing = append(standing, l)
		case kind == "event_msg" && saysUserSpoke(payload) && lastUser >= 0:
			turns, lastUser = append(turns, lastUser), -1
		case kind == "event_msg" && payload.Get("type") == `"thread_rolled_back"`:
			n, err := strconv.Atoi(string(payload.Get("num_turns")))
			if err != nil {
				return nil, l.errorf("num_turns must be a whole number")
			}
			if n = min(n, len(turns)); n > 0 {
				rewind(turns[len(turns)-n])
			}
		case kind == "session_meta" && payload.Get("history_base").IsObject():
			base := payload.Get("history_base")
			if l.index == 0 {
				f.warn("The conversation began in the file whose name ends in %.80s. To have all of it, put that file before this one, as cat does.",
					strconv.Quote(textOf(base.Get("thread_id"))+".jsonl"))
			}
			keep, end := len(standing), wire.Count(base.Get("end_ordinal_exclusive"))
			for keep > 0 && wire.Count(standing[keep-1].Get("ordinal")) >= end {
				keep--
			}
			rewind(keep)
		case kind == "session_meta" && len(standing) > 0 && !threads[payload.Get("id")]:
			return nil, l.errorf("a second session begins here: import each from a file of its own")
		}
		if l.Get("type") == `"session_meta"` {
			threads[l.Get("payload").Get("id")] = true
		}
	}
	return standing, nil
}

// codexSummary returns the words that a compaction has left: the user's that it kept, and its summary.
// There are none if that is encrypted.
func codexSummary(compacted engine.JSON) string {
	request, problem := parseAs(responses.API, "input", slices.Collect(compacted.Get("replacement_history").Elements())...)
	if problem != nil { // older versions list none
		return textOf(compacted.Get("message"))
	}
	var texts []string
	for _, m := range request.Messages {
		if slices.ContainsFunc(m.Content, func(b engine.Block) bool { return wire.IsSummary(b) && b.Type != engine.BlockText }) {
			return ""
		}
		texts = append(texts, m.Text())
	}
	return strings.TrimSpace(strings.Join(texts, "\n\n"))
}
