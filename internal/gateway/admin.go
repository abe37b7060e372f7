package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/members"
	"github.com/turnpipe/turnpipe/internal/sessions"
)

const (
	progressEvery = 250 * time.Millisecond
	// BackupErrorTrailer is the HTTP trailer that says why a backup ended early.
	BackupErrorTrailer = "Pipeline-Error"
)

func (g *Gateway) deployment() archive.Deployment {
	return archive.Deployment{Shards: g.Shards, Control: g.Control, Disk: g.Disk}
}

func adminError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, archive.ErrBadBackup):
		return refuse(http.StatusBadRequest, "bad_backup", "body", "%v", err)
	case errors.Is(err, members.ErrUnknown):
		return refuse(http.StatusNotFound, "not_found", "name", "%v", err)
	case errors.Is(err, archive.ErrRefused), errors.Is(err, members.ErrRefused):
		return refuse(http.StatusConflict, "conflict", "", "%v", err)
	}
	return fmt.Errorf("%w: %w", sessions.ErrUnavailable, err)
}

// lateWriter sends no header before there is something to say, so that a failure until
// then gets its status.
type lateWriter struct {
	w           http.ResponseWriter
	contentType string
	begun       bool
}

func (l *lateWriter) Write(data []byte) (int, error) {
	if !l.begun {
		l.begun = true
		l.w.Header().Set("Content-Type", l.contentType)
	}
	n, err := timedWriter{l.w}.Write(data)
	if err == nil {
		err = http.NewResponseController(l.w).Flush()
	}
	return n, err
}

func (g *Gateway) backup(w http.ResponseWriter, r *http.Request) error {
	out := &lateWriter{w: w, contentType: "application/octet-stream"}
	err := adminError(g.deployment().Backup(r.Context(), out))
	if err == nil || !out.begun {
		return err
	}
	w.Header().Set(http.TrailerPrefix+BackupErrorTrailer, err.Error())
	return nil
}

// JobLine is a line of a long job's answer. The last has a result or an error.
type JobLine[T any] struct {
	Done   uint64 `json:"done,omitempty"`
	Total  uint64 `json:"total,omitempty"`
	Result *T     `json:"result,omitempty"`
	Error  string `json:"error,omitempty"`
}

// job answers with lines of JSON. Work must report its progress from its own goroutine.
func (g *Gateway) job(work func(http.ResponseWriter, *http.Request, archive.Progress) (any, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		out, last := &lateWriter{w: w, contentType: "application/x-ndjson"}, time.Now()
		say := func(line JobLine[any]) {
			text, _ := marshal(line)             // results are plain structs
			_, _ = out.Write(append(text, '\n')) // a client that has gone ends the context
		}
		result, err := work(w, r, func(done, total uint64) {
			if time.Since(last) > progressEvery {
				say(JobLine[any]{Done: done, Total: total})
				last = time.Now()
			}
		})
		switch err = adminError(err); {
		case err == nil:
			say(JobLine[any]{Result: &result})
		case out.begun:
			say(JobLine[any]{Error: g.describe(r, err).message})
		default:
			return err
		}
		return nil
	}
}

// timedReader gives a body of any size readTimeout for each read.
type timedReader struct {
	io.Reader
	control *http.ResponseController
}

func (r timedReader) Read(data []byte) (int, error) {
	_ = r.control.SetReadDeadline(time.Now().Add(readTimeout)) // a writer without deadlines is a test's
	defer func() { _ = r.control.SetReadDeadline(time.Time{}) }()
	return r.Reader.Read(data)
}

func (g *Gateway) restore(w http.ResponseWriter, r *http.Request, progress archive.Progress) (any, error) {
	restored, err := g.deployment().Restore(r.Context(), timedReader{r.Body, http.NewResponseController(w)}, progress)
	if err != nil {
		return nil, err
	}
	g.Logger.Info("restored a backup", "hash", restored.Hash, "records", restored.Records, "skipped", len(restored.Skipped))
	ctx, cancel := context.WithTimeout(r.Context(), statusTimeout)
	defer cancel()
	_ = g.Engines.Refresh(ctx) // every gateway does this by itself before long
	return restored, nil
}

func (g *Gateway) verify(_ http.ResponseWriter, r *http.Request, progress archive.Progress) (any, error) {
	return g.deployment().Verify(r.Context(), r.URL.Query().Get("acceptGaps") == "true", progress)
}

// Rebuilt is the outcome of a rebuild.
type Rebuilt struct {
	Node      string `json:"node"`
	Sequences uint64 `json:"sequences"`
}

func (g *Gateway) rebuild(_ http.ResponseWriter, r *http.Request, progress archive.Progress) (any, error) {
	sequences, err := g.deployment().Rebuild(r.Context(), progress)
	return Rebuilt{g.Peers.Self().Name, sequences}, err
}
