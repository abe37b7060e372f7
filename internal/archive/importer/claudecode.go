package importer

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	messagesapi "github.com/turnpipe/turnpipe/internal/wire/anthropic"
)

// isClaudeCode is true of the lines that its logs begin with, which are of many kinds.
func isClaudeCode(j engine.JSON) bool {
	return j.Get("type") != "" && cmp.Or(j.Get("sessionId"), j.Get("parentUuid"), j.Get("leafUuid"), j.Get("snapshot")) != ""
}

// claudeLine is a line of Claude Code's log. Lines form a tree, in which each block of a reply is a
// node, and the results of parallel calls hang each from its own call.
type claudeLine struct {
	*logLine
	parent *claudeLine
	// role and content are set if the line is a message, or a part of one.
	role, content engine.JSON
	// reply is the first line of the latest reply on the way here, until the user speaks. That line has them all in parts.
	reply *claudeLine
	parts []*claudeLine
	// keepsFrom names the first line that the latest compaction on the way here has kept.
	keepsFrom engine.JSON
	active    bool
}

const userRole, assistantRole engine.JSON = `"user"`, `"assistant"`

func (f *File) readClaudeCode(all values) error {
	f.Format = claudeCode
	read, err := readLines(all)
	if err != nil {
		return err
	}
	lines, byID := linkClaudeLines(read)
	for l := claudeLeaf(lines); l != nil; l = l.parent {
		l.active = true
		if l.parent == nil && l.followsAnotherSession(lines) {
			return l.errorf("a second session begins here: import each from a file of its own")
		}
		if l.parent == nil && textOf(l.namedParent()) != "" {
			f.warn("The first entry's parent is not in the file, so the conversation began earlier.")
		}
	}
	for _, l := range lines {
		if !l.active && !l.round().active {
			l.left = l.role != ""
			continue
		}
		if err := l.parse(); err != nil {
			return err
		}
		if kept := byID[l.keepsFrom]; l.summary != "" && kept != nil {
			l.keeps = kept.round().logLine
		}
	}
	// A call can be answered before its reply has ended, and a note can come between two results.
	slices.SortStableFunc(lines, func(a, b *claudeLine) int { return a.round().index - b.round().index })
	for i, l := range lines {
		read[i] = l.logLine
	}
	return f.addLines(read)
}

// linkClaudeLines gives each line its parent. Claude Code names some parents that it never wrote, and
// the line before stands in for those. It also writes some lines twice, and the second is no message.
func linkClaudeLines(read []*logLine) (lines []*claudeLine, byID map[engine.JSON]*claudeLine) {
	byID = map[engine.JSON]*claudeLine{}
	latest := map[bool]*claudeLine{}
	for _, line := range read {
		l, id := &claudeLine{logLine: line}, line.Get("uuid")
		lines = append(lines, l)
		if textOf(id) == "" || byID[id] != nil {
			continue
		}
		if named := l.namedParent(); textOf(named) != "" || l.isSummary() || l.isBoundary() {
			l.parent = cmp.Or(byID[named], latest[l.isSidechain()])
		}
		byID[id], latest[l.isSidechain()] = l, l
		l.classify()
	}
	return lines, byID
}

func (l *claudeLine) classify() {
	if l.parent != nil {
		l.reply, l.keepsFrom = l.parent.reply, l.parent.keepsFrom
	}
	switch kind, attachment := l.Get("type"), l.Get("attachment"); {
	case l.isBoundary():
		l.keepsFrom = l.Get("compactMetadata").Get("preservedSegment").Get("headUuid")
	case l.Get("isApiErrorMessage") == "true": // only the user was shown it
	case kind == userRole, kind == assistantRole:
		l.role, l.content = kind, l.Get("message").Get("content")
	case attachment.Get("type") == `"queued_command"` && attachment.Get("prompt") != "": // typed while the agent worked
		l.role, l.content = userRole, attachment.Get("prompt")
	}
	switch {
	case l.role == assistantRole:
		if l.reply == nil || l.replyID() == "" || l.replyID() != l.reply.replyID() {
			l.reply = l
		}
		l.reply.parts = append(l.reply.parts, l)
	case l.Get("type") == userRole && !l.hasResult() && l.Get("isMeta") != "true":
		l.reply = nil
	}
}

// followsAnotherSession tells the root of a second log in one file from an edit of the first message.
func (l *claudeLine) followsAnotherSession(lines []*claudeLine) bool {
	return slices.ContainsFunc(lines[:l.index], func(earlier *claudeLine) bool {
		return earlier.role != "" && earlier.Get("sessionId") != l.Get("sessionId")
	})
}

func (l *claudeLine) isSidechain() bool { return l.Get("isSidechain") == "true" }
func (l *claudeLine) isSummary() bool   { return l.Get("isCompactSummary") == "true" }
func (l *claudeLine) isBoundary() bool  { return l.Get("subtype") == `"compact_boundary"` }

func (l *claudeLine) replyID() string {
	return textOf(l.Get("message").Get("id")) + textOf(l.Get("requestId"))
}

// namedParent goes on past a compaction, where Claude Code itself stops.
func (l *claudeLine) namedParent() engine.JSON {
	if l.isBoundary() {
		return l.Get("logicalParentUuid")
	}
	return l.Get("parentUuid")
}

func (l *claudeLine) hasResult() bool { return firstElement(l.content).Get("type") == `"tool_result"` }

// round returns the first line of the reply that l is a part of or answers, and otherwise l.
func (l *claudeLine) round() *claudeLine {
	if l.reply != nil && (l.role == assistantRole || l.hasResult()) {
		return l.reply
	}
	return l
}

// claudeLeaf returns the last message of the main conversation. A sub-agent's own file has only sidechain lines.
func claudeLeaf(lines []*claudeLine) (leaf *claudeLine) {
	for _, l := range lines {
		if l.role != "" && (leaf == nil || leaf.isSidechain() || !l.isSidechain()) {
			leaf = l
		}
	}
	return leaf
}

// parse reads the message that begins at an active line.
func (l *claudeLine) parse() error {
	if l.role == "" {
		return nil
	}
	if l.content == "" { // other agents have lines like these, around messages of another shape
		return perhapsOtherKind(l.errorf(`the message has no "content"`))
	}
	if message := l.Get("message"); message.IsObject() {
		l.rest = l.With("message", message.Without("content"))
	}
	if l.role == assistantRole && l.reply != l {
		return nil
	}
	content := l.content
	if len(l.parts) > 1 {
		var blocks []engine.JSON
		for _, part := range l.parts {
			if !part.content.IsArray() {
				return part.errorf("the content of a reply's line must be an array of blocks")
			}
			blocks = slices.AppendSeq(blocks, part.content.Elements())
		}
		content = wire.Array(blocks)
	}
	request, err := parseAs(messagesapi.API, "messages", engine.ObjectOf("role", l.role, "content", content))
	if err != nil {
		return faultIn([]*logLine{l.logLine}, "messages", err)
	}
	if l.isSummary() {
		l.summary = request.Messages[0].Text()
	} else {
		l.messages = request.Messages
	}
	return nil
}
