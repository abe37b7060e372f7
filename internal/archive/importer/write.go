package importer

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

const openClawVersion = "4"

// WriteOpenAI writes t as an array of chat messages, one to a line. Summaries have no
// place there, and of the asides only system messages do.
func WriteOpenAI(w io.Writer, t turn.Transcript) error {
	out, separator := bufio.NewWriter(w), "\n"
	_, _ = out.WriteString("[") // an error stays with the buffer
	for _, item := range t.Items {
		var message engine.JSON
		if item.IsMessage() {
			message = chat.FormatMessage(item.Message)
		} else if item.Aside.Get("type") == `"message"` {
			message = item.Aside.Get("message")
		}
		if message != "" {
			_, _ = out.WriteString(separator + string(message))
			separator = ",\n"
		}
	}
	_, _ = out.WriteString("\n]\n")
	return out.Flush()
}

// WriteOpenClaw writes t as a transcript of one branch. The header is the one that t was
// imported with, or else is made of id and created.
func WriteOpenClaw(w io.Writer, t turn.Transcript, id string, created time.Time) error {
	header := engine.ObjectOf("type", `"session"`, "version", openClawVersion, "id", engine.JSONString(id), "timestamp", timeText(created.UnixMilli()), "cwd", `""`)
	if i := slices.IndexFunc(t.Items, func(item turn.Item) bool { return isHeader(item.Aside) }); i >= 0 {
		header = t.Items[i].Aside.With("version", openClawVersion).With("id", engine.JSONString(t.Items[i].ID))
	}
	out := bufio.NewWriter(w)
	_, _ = out.WriteString(string(header) + "\n") // an error stays with the buffer
	// next maps each message that has been written to the one after it.
	next, last, parent := map[string]string{}, "", engine.JSON("null")
	for _, item := range t.Items {
		if isHeader(item.Aside) {
			continue
		}
		entry, err := formatEntry(item, cmp.Or(next[item.Through], item.ID))
		if err != nil {
			return err
		}
		if item.IsMessage() {
			next[last], last = item.ID, item.ID
		}
		_, _ = out.WriteString(string(entry.With("id", engine.JSONString(item.ID)).With("parentId", parent)) + "\n")
		parent = engine.JSONString(item.ID)
	}
	return out.Flush()
}

// customEntry is OpenClaw's kind for another program's data. So an export in its format has a place for
// the data, where it is in no context.
func customEntry(kind string, data engine.JSON) engine.JSON {
	return engine.ObjectOf("type", `"custom"`, "customType", engine.JSONString(kind), "data", data)
}

// formatEntry leaves the ids for its caller to fill in.
func formatEntry(item turn.Item, firstKept string) (engine.JSON, error) {
	if item.Aside != "" {
		return item.Aside, nil
	}
	text, err := item.Message.MarshalJSON()
	message := engine.JSON(text)
	entry := engine.ObjectOf("type", `"message"`, "id", "null", "parentId", "null", "timestamp", timeText(item.Message.Timestamp))
	if item.IsMessage() {
		return entry.With("message", message), err
	}
	entry = entry.With("type", `"compaction"`).With("summary", `""`).With("tokensBefore", "0")
	for name, value := range message.Without("role", "timestamp", turn.FollowsField).Members() {
		entry = entry.With(name, value)
	}
	if entry.Get("type") == `"reset"` {
		entry = entry.Without("summary", "tokensBefore")
	}
	return entry.With("firstKeptEntryId", engine.JSONString(firstKept)), err
}

func timeText(ms int64) engine.JSON {
	if ms == 0 {
		return ""
	}
	return engine.JSON(strconv.Quote(time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z")))
}
