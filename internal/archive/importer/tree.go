package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// branchKinds are the entries that OpenClaw makes its branches of. One of any other
// kind hangs from a branch, and never ends one.
var branchKinds = []string{
	"message", "custom_message", "branch_summary", "compaction", "reset",
	"model_change", "thinking_level_change", "custom", "label", "session_info",
}

// entry is one of an OpenClaw transcript. Its index counts from the header's 0.
type entry struct {
	engine.JSON
	place
	id, kind string
	index    int
	parent   *entry
	// stands is the entry of a branch that this one's id means: itself, what it hangs
	// from, or a leaf marker's target.
	stands *entry
	// reset is the latest one on the way to this entry.
	reset *entry
}

// tree follows a transcript's entries as OpenClaw does, to find its active branch.
type tree struct {
	entries []*entry
	byID    map[string]*entry
	// leaf ends the active branch. An entry whose parent is appendTo continues it.
	leaf     *entry
	appendTo string
	reset    *entry
	// orphan is a first entry whose parent is not in the file.
	orphan *entry
	// linked says that entries name their parents, and flat that they are one branch whatever they name.
	linked, flat bool
}

func isHeader(j engine.JSON) bool { return j.Get("type") == `"session"` }

func (t *tree) add(v value) error {
	e := &entry{JSON: v.JSON, place: v.place, kind: textOf(v.Get("type")), id: textOf(v.Get("id")), index: len(t.entries)}
	if len(e.id) > maxIDBytes || strings.ContainsFunc(e.id, unicode.IsControl) {
		return v.errorf("an id must have at most %d bytes, and no control characters", maxIDBytes)
	}
	if e.index == 0 {
		e.id, t.byID = cmp.Or(e.id, "h"+events.Hash([]byte(v.JSON))), map[string]*entry{}
	} else if e.id == "" {
		e.id = fmt.Sprintf("%.200s-%d", t.entries[0].id, e.index)
	}
	switch {
	case e.kind == "":
		return v.errorf(`an entry must be an object with a "type"`)
	case e.index > maxEntries:
		return v.wrap(errTooMany)
	case e.index > 0 && isHeader(v.JSON):
		return v.errorf("a second session begins here: import each from a file of its own")
	case t.byID[e.id] != nil:
		return v.errorf("the entry at %s has the id %q too", t.byID[e.id].place, e.id)
	}
	if err := t.link(e); err != nil {
		return v.wrap(err)
	}
	if t.orphan != nil && textOf(t.orphan.Get("parentId")) == e.id {
		return t.orphan.errorf("its parent %q does not come before it, but at %s: the entries are out of order, or form a cycle", e.id, e.place)
	}
	t.entries, t.byID[e.id] = append(t.entries, e), e
	return nil
}

func (t *tree) link(e *entry) (err error) {
	if e.index == 0 {
		return nil
	}
	if e.kind == "leaf" {
		return t.moveLeaf(e)
	}
	side := e.Get("appendMode") == `"side"`
	if e.parent, err = t.parentOf(e, side); err != nil {
		return err
	}
	if e.stands, t.appendTo = e.parent, e.id; !slices.Contains(branchKinds, e.kind) {
		return nil
	}
	if e.stands = e; e.kind == "reset" {
		e.reset, t.reset = e, e
	} else if e.parent != nil {
		e.reset = e.parent.reset
	}
	if !side {
		t.leaf = e
	}
	return nil
}

func (t *tree) parentOf(e *entry, side bool) (*entry, error) {
	named := e.Get("parentId")
	t.linked = t.linked || named != ""
	if named == "" || t.flat || !side && t.appendTo != "" && textOf(named) == t.appendTo {
		return t.leaf, nil
	}
	parent, err := t.find("parentId", named)
	switch {
	case err != nil && e.index == 1 && textOf(named) != "":
		t.orphan = e
		return nil, nil
	case err == nil && !side && t.undoesReset(parent):
		return t.leaf, nil
	}
	return parent, err
}

// undoesReset is true of a place that OpenClaw lets nothing go back to.
func (t *tree) undoesReset(e *entry) bool { return t.reset != nil && (e == nil || e.reset != t.reset) }

func (t *tree) moveLeaf(marker *entry) error {
	target, err := t.find("targetId", marker.Get("targetId"))
	if err != nil {
		return err
	}
	if t.appendTo = ""; !t.undoesReset(target) {
		t.leaf, t.appendTo = target, textOf(marker.Get("appendParentId"))
	}
	marker.stands = t.leaf
	return nil
}

// find returns what an id stands for, which is nil for null.
func (t *tree) find(field string, id engine.JSON) (*entry, error) {
	if e := t.byID[textOf(id)]; e != nil {
		return e.stands, nil
	}
	if id == "null" {
		return nil, nil
	}
	return nil, fmt.Errorf("its %s, %.80s, is no earlier entry's id: a line is missing or out of order, or the entries form a cycle", field, cmp.Or(id, "absent"))
}

// active returns a test for the header, the active branch and what hangs from it.
func (t *tree) active() func(*entry) bool {
	on := map[*entry]bool{nil: true}
	for e := t.leaf; e != nil; e = e.parent {
		on[e] = true
	}
	return func(e *entry) bool { return on[e.stands] }
}
