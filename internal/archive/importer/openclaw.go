package importer

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// resetSummary stands for what OpenClaw's /new has taken out of the context.
const resetSummary = "The conversation was reset here. Nothing before this point carries over."

var (
	pageData  = regexp.MustCompile(`<script\b[^>]*\sid=["']session-data["'][^>]*>`)
	truncated = regexp.MustCompile(`[^\\]"\[Truncated\]"`)
)

// readPage reads the HTML of /export-session.
func (f *File) readPage(in *source) error {
	page, err := io.ReadAll(in.text)
	if err != nil {
		return err
	}
	tag := pageData.FindIndex(page)
	if tag == nil {
		return errors.New(`the page has no element "session-data", so it is not one of OpenClaw's /export-session. ` + kindsRead)
	}
	at := place{line: 1}.after(page[:tag[1]])
	encoded, _, closed := bytes.Cut(page[tag[1]:], []byte("<"))
	raw, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(encoded))
	if err != nil || !closed {
		return at.errorf("session-data is cut short, or is not base64")
	}
	j, err := engine.ParseJSON(raw)
	if err != nil {
		return at.errorf("session-data is not valid JSON: %w", err)
	}
	document, err := in.checked(value{j, at, raw}, nil)
	if err != nil {
		return err
	}
	f.Format = openClawHTML
	return f.readDocument(document)
}

// readTrajectory reads a session-branch.json.
func (f *File) readTrajectory(document value) error {
	if cut := truncated.FindIndex(document.raw); cut != nil {
		return document.after(document.raw[:cut[1]]).errorf(`this session-branch.json has "[Truncated]" in place of part of the session. ` +
			"Import the HTML file of /export-session instead")
	}
	f.Format = trajectory
	f.warn("OpenClaw redacts paths and secrets in a trajectory, so messages may differ from the session's.")
	return f.readDocument(document)
}

func (f *File) readDocument(document value) error {
	header := value{JSON: document.Get("header"), place: document.place}
	if !header.IsObject() {
		header.JSON = "{}"
	}
	header.JSON = header.With("type", `"session"`)
	return f.readEntries(func(yield func(value, error) bool) {
		if yield(header, nil) {
			document.elements("entries")(yield)
		}
	}, textOf(document.Get("leafId")))
}

// readEntries reads a header and its entries. The active branch ends at leaf, if that is set.
func (f *File) readEntries(all values, leaf string) error {
	t := tree{flat: f.Format == trajectory}
	for v, err := range all {
		if err == nil {
			err = t.add(v)
		}
		if err != nil {
			return err
		}
	}
	if leaf != "" && !t.flat {
		if t.byID[leaf] == nil {
			return t.entries[0].errorf("the leafId %.80q is no entry's id", leaf)
		}
		t.leaf = t.byID[leaf].stands
	}
	if f.Source = t.entries[0].id; f.Format == "" {
		if f.Format = openClawLinear; t.linked {
			f.Format = OpenClaw
		}
	}
	if t.orphan != nil {
		f.warn("The first entry's parent is not in the file, so the conversation began earlier.")
	}
	return f.addEntries(&t)
}

// addEntries sets other branches aside. As turns they would reach the engine, like all that a session commits.
func (f *File) addEntries(t *tree) error {
	b, isActive, others := branch{tree: t}, t.active(), 0
	for _, e := range t.entries {
		if e.kind == "leaf" {
			continue
		}
		if !isActive(e) { // its own id stays free, for when the file moves to its branch
			others++
			f.Items = append(f.Items, turn.Item{ID: "b" + events.HashStrings(e.id), Aside: customEntry("other-branch", e.JSON)})
			continue
		}
		item, err := b.item(e)
		if err != nil {
			return e.wrap(err)
		}
		if f.Items = append(f.Items, item); item.IsMessage() {
			b.messages = append(b.messages, e)
		}
	}
	if others > 0 {
		f.warn("Set aside %d entries that are not on the active branch.", others)
	}
	return nil
}

// branch turns the entries of the active branch into items, in order.
type branch struct {
	*tree
	messages    []*entry
	compactions int
}

func (b *branch) item(e *entry) (item turn.Item, err error) {
	item.ID = e.id
	fields := e.Without("type", "id", "parentId", "timestamp", "appendMode")
	switch {
	case e.kind == "message" && !chat.IsSystem(e.Get("message")):
		item.Message, err = parseOwn(e.Get("message"))
	case e.kind == "custom_message":
		item.Message, err = parseOwn(fields.With("role", `"custom"`))
	case e.kind == "branch_summary":
		item.Message, err = parseOwn(fields.With("role", `"branchSummary"`))
	case e.kind == "compaction", e.kind == "reset":
		item, err = b.boundary(e, fields.Without("firstKeptEntryId", "firstKeptEntryIndex"))
	default:
		item.Aside = e.Without("parentId", "appendMode")
	}
	if m := &item.Message; item.Aside == "" && m.Timestamp == 0 && m.Extra.Get("timestamp") == "" {
		m.Timestamp = millis(e.Get("timestamp"))
	}
	return item, err
}

// boundary reads a compaction or a reset as a summary. One that covers no message of
// the file is all that is left of earlier ones, so it becomes a message itself.
func (b *branch) boundary(e *entry, fields engine.JSON) (item turn.Item, err error) {
	if b.compactions++; b.compactions > maxCompactions {
		return item, errTooManyCompactions
	}
	firstKept, err := b.firstKept(e)
	if err != nil {
		return item, err
	}
	covers := sort.Search(len(b.messages), func(i int) bool { return b.messages[i].index >= firstKept })
	switch _, hasSummary := e.Get("summary").Text(); {
	case e.kind == "reset" && covers == 0:
		return turn.Item{ID: e.id, Aside: e.Without("parentId", "appendMode")}, nil
	case e.kind == "reset":
		fields = fields.With("summary", engine.JSONString(resetSummary)).With("type", `"reset"`)
	case !hasSummary:
		return item, errors.New(`a compaction must have a "summary" string`)
	}
	if item.ID = e.id; covers > 0 {
		item.Through = b.messages[covers-1].id
		fields = fields.With(turn.FollowsField, engine.JSONString(b.messages[len(b.messages)-1].id))
	}
	item.Message, err = parseOwn(fields.With("role", engine.JSONString(string(engine.RoleCompactionSummary))))
	return item, err
}

// firstKept returns the index of the first entry that e leaves in the context. As in
// OpenClaw, e keeps nothing if it names an entry that is not before it.
func (b *branch) firstKept(e *entry) (int, error) {
	if kept := b.byID[textOf(e.Get("firstKeptEntryId"))]; kept != nil {
		return kept.index, nil
	}
	index, err := strconv.Atoi(string(cmp.Or(e.Get("firstKeptEntryIndex"), engine.JSON(strconv.Itoa(e.index)))))
	if err != nil || index < 0 || index > e.index {
		return 0, errors.New("firstKeptEntryIndex must be the number of an earlier entry")
	}
	return index, nil
}
