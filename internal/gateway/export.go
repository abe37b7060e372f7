package gateway

import (
	"context"
	"net/http"

	"github.com/turnpipe/turnpipe/internal/archive/importer"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// ownFormat names the export of a whole log.
const ownFormat = "turnpipe"

// download sends its headers with the first bytes, so that an earlier error can still be answered.
type download struct {
	w           http.ResponseWriter
	contentType string
	begun       bool
}

func (d *download) Write(data []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.w.Header().Set("Content-Type", d.contentType)
	}
	return timedWriter{d.w}.Write(data)
}

// end breaks the connection after a later error, so that no client takes the part for the whole.
func (d *download) end(err error) error {
	if err != nil && d.begun {
		panic(http.ErrAbortHandler)
	}
	return err
}

func (g *Gateway) export(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	out := &download{w: w, contentType: "application/jsonl"}
	switch format := r.URL.Query().Get("format"); format {
	case "", ownFormat:
		return out.end(g.Pipeline.Export(r.Context(), name, out))
	case importer.OpenAI, importer.OpenClaw:
		return out.end(g.exportTranscript(r.Context(), name, format, out))
	default:
		return invalid("format", "format must be turnpipe, openai or openclaw, not %q", format)
	}
}

func (g *Gateway) exportTranscript(ctx context.Context, name turn.Name, format string, out *download) error {
	var t turn.Transcript
	var head projections.Head
	err := g.Pipeline.View(ctx, name, func(state *projections.Session) error {
		t, head = turn.TranscriptOf(state), state.Head
		return nil
	})
	if err != nil {
		return err
	}
	if format == importer.OpenClaw {
		return importer.WriteOpenClaw(out, t, head.ID, head.Created)
	}
	out.contentType = "application/json"
	return importer.WriteOpenAI(out, t)
}
