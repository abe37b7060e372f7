package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

const adminPath = "/api/v1/admin/"

// newBar returns a bar that shows only on a terminal. A total of -1 is unknown.
func newBar(what string, total int64, inBytes bool) *progressbar.ProgressBar {
	out := io.Discard
	if term.IsTerminal(int(os.Stderr.Fd())) {
		out = os.Stderr
	}
	return progressbar.NewOptions64(total, progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(what),
		progressbar.OptionShowBytes(inBytes), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

// runJob starts a long job on the gateway, and waits for its result.
func runJob[T any](cmd *cobra.Command, c *client, what, path string) (result T, err error) {
	resp, err := c.send(cmd.Context(), http.MethodPost, adminPath+path, nil)
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	return awaitJob[T](what, resp.Body)
}

func awaitJob[T any](what string, lines io.Reader) (result T, err error) {
	const steps = 1000
	bar := newBar(what, steps, false)
	defer func() { _ = bar.Finish() }()
	for decoder := json.NewDecoder(lines); ; {
		var line gateway.JobLine[T]
		switch err := decoder.Decode(&line); {
		case err != nil:
			return result, fmt.Errorf("the gateway's answer ended early (%w): run this again", err)
		case line.Error != "":
			return result, errors.New(line.Error)
		case line.Result != nil:
			return *line.Result, nil
		}
		_ = bar.Set64(int64(min(steps-1, steps*line.Done/max(1, line.Total)))) // the bar is only a courtesy
	}
}

// report prints a result after its rows and findings, and fails if there are any findings.
func (c *client) report(cmd *cobra.Command, result any, findings archive.Findings, rows ...[]any) error {
	if err := c.print(cmd, result, append(rows, findingRows(findings)...)...); err != nil || findings.OK {
		return err
	}
	return fmt.Errorf("found %d problem(s)", len(findings.List)+findings.Omitted)
}

func findingRows(findings archive.Findings) (rows [][]any) {
	for _, f := range findings.List {
		switch {
		case f.Key != "" && f.Tenant != "":
			f.Problem = fmt.Sprintf("%q of the tenant %q: %s", f.Key, f.Tenant, f.Problem)
		case f.Key != "":
			f.Problem = fmt.Sprintf("%q: %s", f.Key, f.Problem)
		case f.Subject != "":
			f.Problem = f.Subject + ": " + f.Problem
		case f.Node != "":
			f.Problem = "on " + f.Node + ", " + f.Problem
		}
		rows = append(rows, []any{f.Kind + ": " + f.Problem}, []any{"  " + f.Remedy})
	}
	if findings.OK {
		rows = append(rows, []any{"Nothing is wrong."})
	}
	return rows
}
