package gateway

import (
	"net/http"

	"github.com/turnpipe/turnpipe/internal/turn"
)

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
	if format := r.URL.Query().Get("format"); format != "" && format != "turnpipe" {
		return invalid("format", "format must be turnpipe, not %q", format)
	}
	return out.end(g.Pipeline.Export(r.Context(), name, out))
}
