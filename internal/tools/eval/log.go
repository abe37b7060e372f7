package eval

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/archive/importer"
	"github.com/turnpipe/turnpipe/internal/archive/logfile"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Input is a file to score an engine on. It has conversations with questions, or else a session's messages.
type Input struct {
	Conversations []Conversation
	Messages      []engine.Message
	Warnings      []string
}

// ReadInput tells the file's kind from its content. A session is an export, or anything that can be
// imported, with conversation as in [importer.Options].
func ReadInput(file io.Reader, conversation string) (in Input, err error) {
	text, err := textfile.Open(file, maxFileBytes)
	if err != nil {
		return in, err
	}
	defer text.Close()
	if logfile.Detect(text) {
		return readExport(text)
	}
	whole, err := io.ReadAll(text)
	if err != nil {
		return in, err
	}
	if hasQuestions(whole) {
		in.Conversations, err = Read(bytes.NewReader(whole))
		return in, err
	}
	again, err := textfile.Open(bytes.NewReader(whole), maxFileBytes)
	if err != nil {
		return in, err
	}
	defer again.Close()
	imported, err := importer.Read(again, importer.Options{Conversation: conversation, MaxDepth: wire.MaxReplyDepth})
	if err != nil {
		return in, err
	}
	for _, item := range imported.Items {
		if item.IsMessage() {
			in.Messages = append(in.Messages, item.Message)
		}
	}
	in.Warnings = imported.Warnings
	return in, nil
}

// hasQuestions looks at the first object, which may be in an array.
func hasQuestions(text []byte) bool {
	var first struct{ Questions, QA json.RawMessage }
	err := json.NewDecoder(bytes.NewReader(bytes.TrimLeft(text, "[ \t\r\n"))).Decode(&first)
	return err == nil && (first.Questions != nil || first.QA != nil)
}

// readExport takes the current branch with its open turn, which may be all of an agent's session.
func readExport(file io.Reader) (in Input, _ error) {
	s, err := replay.Walk(file, "", func(replay.Moment) error { return nil })
	if err != nil {
		return in, err
	}
	for _, n := range slices.Concat(s.Path, s.Open.Nodes) {
		if !n.Idle {
			in.Messages = append(in.Messages, n.Message)
		}
	}
	return in, nil
}
