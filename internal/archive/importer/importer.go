// Package importer reads and writes the transcripts of other tools: OpenClaw's, the logs of
// Claude Code and Codex, and lists of OpenAI's or Anthropic's messages.
//
// It knows formats, and nothing of sessions. A file becomes a [turn.Transcript], whose
// ids are the same each time that it is read. JSONL is parsed as it arrives, and other
// forms once they are whole. Assistant messages in a row become one reply if the results
// after the last also answer an earlier one.
package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
	"github.com/turnpipe/turnpipe/internal/turn"
)

const (
	maxEntries = 500_000
	// Each compaction costs a pass over the transcript, whenever the session is loaded.
	maxCompactions = 5000
	maxIDBytes     = 256
)

// The formats that a [File] can have.
const (
	OpenAI         = "openai"
	OpenClaw       = "openclaw"
	anthropic      = "anthropic"
	claudeCode     = "claude-code"
	codex          = "codex"
	openClawLinear = "openclaw-linear"
	openClawHTML   = "openclaw-html"
	trajectory     = "openclaw-trajectory"
)

// kindsRead ends each refusal of a file of another kind.
const kindsRead = "These can be read: a Turnpipe export, a log of Claude Code (in ~/.claude/projects) or Codex (in ~/.codex/sessions), " +
	"an OpenClaw transcript with its session header, and a list of OpenAI or Anthropic messages"

// ErrNoMessages is for a file of a known kind in which nothing was said.
var ErrNoMessages = errors.New("the file holds no messages, system messages aside")

var (
	errSQLite = errors.New("this is an SQLite file, which cannot be imported. For a session of OpenClaw, import the HTML file of /export-session, " +
		"the session-branch.json of `openclaw sessions export-trajectory`, or the .zst archive that deleting the session leaves. " + kindsRead)
	errUnknown            = errors.New("this is not a transcript of a known kind. " + kindsRead)
	errTooMany            = fmt.Errorf("the file has more than the limit of %d entries", maxEntries)
	errTooManyCompactions = fmt.Errorf("the file has more than the limit of %d compactions", maxCompactions)
)

// perhapsOtherKind is for a fault in a file that has not yet shown itself to be of a known kind.
func perhapsOtherKind(err error) error { return fmt.Errorf("%w. %s", err, kindsRead) }

// Options say how to read a file.
type Options struct {
	// Conversation picks one of a file's conversations: by its id, or by its number if it has none.
	Conversation string
	// MaxDepth bounds how deeply the file's JSON may nest.
	MaxDepth int
}

// File is a transcript that has been read.
type File struct {
	turn.Transcript
	Format string
	// Warnings tell of what is left out, or will not reach a model.
	Warnings []string
}

func (f *File) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// Read detects the format of text and reads all of it. Its errors name their line.
func Read(text *textfile.Reader, options Options) (*File, error) {
	f := &File{}
	in := &source{text: text, maxDepth: options.MaxDepth}
	var err error
	switch start, _ := text.Peek(textfile.PeekBytes); { // a later read meets the error again
	case bytes.HasPrefix(start, []byte("SQLite format 3\x00")):
		err = errSQLite
	case bytes.HasPrefix(bytes.TrimSpace(start), []byte("<")):
		err = f.readPage(in)
	default:
		err = f.readValues(in, options.Conversation)
	}
	switch {
	case err != nil:
		return nil, err
	case options.Conversation != "" && strings.HasPrefix(f.Format, OpenClaw):
		return nil, errors.New("an OpenClaw transcript has no conversations to pick from")
	case options.Conversation != "" && f.isAgentLog():
		return nil, errors.New("an agent's log has no conversations to pick from")
	case !slices.ContainsFunc(f.Items, turn.Item.IsMessage) && in.torn > 0:
		return nil, fmt.Errorf("line %d: the file stops in the middle of this line, and has no message before it", in.torn)
	case !slices.ContainsFunc(f.Items, turn.Item.IsMessage):
		return nil, ErrNoMessages
	case in.torn > 0:
		f.warn("Line %d is left out: the file stops in the middle of it.", in.torn)
	}
	f.Items = joinSplitReplies(f.Items)
	if !f.isAgentLog() { // whose blocks all go back to the API that they came from
		f.warnOfUnsent()
	}
	return f, nil
}

func (f *File) isAgentLog() bool { return f.Format == claudeCode || f.Format == codex }

// readValues tells the format from the first value.
func (f *File) readValues(in *source, conversation string) error {
	first, err := in.next()
	if errors.Is(err, io.EOF) {
		return errors.New("the file is empty")
	} else if err != nil {
		return perhapsOtherKind(err)
	}
	all := in.from(first)
	if inner := firstElement(first.JSON); inner != "" && inner.Get("role") == "" {
		if err := in.end(); err != nil {
			return err
		}
		all, first.JSON = first.elements(""), inner
	}
	switch {
	case first.Get("role") != "" && conversation != "":
		return errors.New("the file is one list of messages, with no conversations to pick from")
	case first.Get("role") != "":
		return f.readMessages("", all)
	case first.IsArray(), first.Get("messages") != "":
		return f.readConversation(all, conversation)
	case isHeader(first.JSON):
		return f.readEntries(all, "")
	case isCodex(first.JSON):
		return f.readCodex(all)
	case isClaudeCode(first.JSON):
		return f.readClaudeCode(all)
	case first.Get("entries") != "" && first.path == "" && first.raw[0] == '{':
		if err := in.end(); err != nil {
			return err
		}
		return f.readTrajectory(first)
	}
	return first.wrap(errUnknown)
}

func firstElement(list engine.JSON) engine.JSON {
	for element := range list.Elements() {
		return element
	}
	return ""
}
