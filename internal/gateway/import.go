package gateway

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/turnpipe/turnpipe/internal/archive/importer"
	"github.com/turnpipe/turnpipe/internal/archive/logfile"
	"github.com/turnpipe/turnpipe/internal/archive/textfile"
	"github.com/turnpipe/turnpipe/internal/turn"
)

const (
	// maxImports bounds the imports under way, each of which holds its file in memory.
	maxImports = 4
	// An upload may take any time, but may not pause for longer than stallTimeout.
	stallTimeout = time.Minute
)

// Imported is the answer to an import.
type Imported struct {
	Format string `json:"format"`
	// Added counts what is new, and Present what the session had already.
	Added    turn.Tally `json:"added"`
	Present  turn.Tally `json:"present"`
	Warnings []string   `json:"warnings"`
}

func (g *Gateway) importFile(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	limit := g.limits.Load().ImportBytes
	tooLarge := refuse(http.StatusRequestEntityTooLarge, string(turn.CodeTooLarge), "body",
		"the file is larger than the limit of %d bytes of text (max-import-bytes)", limit)
	if r.ContentLength > int64(limit) {
		return tooLarge
	}
	place := g.pools.imports.Claim(name.Tenant)
	defer place.Release()
	if err := place.Raise(r.Context(), 1, maxImports); err != nil {
		return overloaded(err, maxImports, "imports at once")
	}

	body := upload{http.MaxBytesReader(w, r.Body, int64(limit)), http.NewResponseController(w)}
	metered := &sticky{Reader: meteredReader{body, g, r}}
	result, err := g.importFrom(r, name, metered, limit)
	if err == nil {
		return sendJSON(w, result)
	}
	_, over := errors.AsType[*http.MaxBytesError](metered.err)
	switch full, refused := errors.AsType[*apiError](metered.err); {
	case refused:
		return full
	case over, errors.Is(err, textfile.ErrTooLarge):
		return tooLarge
	case errors.Is(metered.err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "upload_stalled", "body", "no more of the file came for %v, so nothing was imported", stallTimeout)
	case metered.err == nil:
		_, _ = io.Copy(io.Discard, body) // a client that is still sending may miss an early answer
	}
	return err
}

func (g *Gateway) importFrom(r *http.Request, name turn.Name, body io.Reader, limit int) (Imported, error) {
	text, err := textfile.Open(body, limit)
	if err != nil {
		return Imported{}, unreadable(err)
	}
	defer text.Close()
	// What was sent may have been compressed, so it is the text that is weighed.
	weighed := &sticky{Reader: &weighedReader{Reader: text.Reader, gateway: g, request: r}}
	text.Reader = bufio.NewReaderSize(weighed, textfile.PeekBytes)
	result, err := g.importText(r, name, text)
	if full, refused := errors.AsType[*apiError](weighed.err); refused && err != nil {
		return result, full
	}
	return result, err
}

func (g *Gateway) importText(r *http.Request, name turn.Name, text *textfile.Reader) (Imported, error) {
	conversation := r.URL.Query().Get("conversation")
	if logfile.Detect(text) {
		if conversation != "" {
			return Imported{}, invalid("conversation", "an export has no conversations to pick from")
		}
		return g.importExport(r, name, text)
	}
	file, err := importer.Read(text, importer.Options{Conversation: conversation, MaxDepth: g.limits.Load().JSONDepth})
	if err != nil {
		return Imported{}, unreadable(err)
	}
	merged, err := g.Pipeline.Import(r.Context(), name, file.Transcript)
	return describeImport(file, merged), err
}

func describeImport(file *importer.File, merged turn.Merged) Imported {
	warnings := append([]string{}, file.Warnings...)
	if n := len(merged.Changed); n > 0 {
		warnings = append(warnings, fmt.Sprintf("%d message(s) differ from the session's, which stay as they are. The first has the id %q.", n, merged.Changed[0]))
	}
	if merged.Left > 0 {
		warnings = append(warnings, fmt.Sprintf("The file is on another branch, so %d message(s) have left the transcript. They stay in the log.", merged.Left))
	}
	return Imported{Format: file.Format, Added: merged.Added, Present: merged.Present, Warnings: warnings}
}

func (g *Gateway) importExport(r *http.Request, name turn.Name, text *textfile.Reader) (Imported, error) {
	file, err := logfile.NewReader(text)
	if err != nil {
		return Imported{}, unreadable(err)
	}
	restored, err := g.Pipeline.Restore(r.Context(), name, file)
	result := Imported{Format: ownFormat, Present: turn.Tally{Messages: restored.Messages, Compactions: restored.Compactions}, Warnings: []string{}}
	if restored.Added {
		result.Added, result.Present = result.Present, turn.Tally{}
	}
	if restored.Warning != "" {
		result.Warnings = append(result.Warnings, restored.Warning)
	}
	return result, err
}

func unreadable(err error) error {
	if errors.Is(err, textfile.ErrTooLarge) {
		return err
	}
	return invalid("body", "%v", err)
}

// upload gives each read of a body its own deadline.
type upload struct {
	io.Reader
	control *http.ResponseController
}

func (u upload) Read(p []byte) (int, error) {
	_ = u.control.SetReadDeadline(time.Now().Add(stallTimeout)) // a writer without deadlines is a test's
	n, err := u.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		_ = u.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// sticky ends with its first error, and keeps it: peeking passes over one, and a parser rewords it.
type sticky struct {
	io.Reader
	err error
}

func (s *sticky) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.Reader.Read(p)
	}
	return n, s.err
}
