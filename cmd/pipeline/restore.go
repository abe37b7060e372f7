package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE", Short: "Load a backup into a deployment that has no sessions", Args: takes(1)}
	cmd.RunE = newClient(cmd).restore
	return cmd
}

func (c *client) restore(cmd *cobra.Command, args []string) error {
	file, err := os.Open(args[0])
	if err != nil {
		return err
	}
	defer file.Close()
	// A gateway that refuses an upload may hang up on it before its answer is read. So the
	// file and the way to the gateway are both checked first.
	size, err := checkBackup(file)
	if err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	if _, err := call[gateway.Status](cmd.Context(), c, http.MethodGet, adminPath+"status", nil); err != nil {
		return err
	}
	bar := newBar("sending", size, true)
	answer, err := c.upload(cmd.Context(), adminPath+"restore", io.TeeReader(io.NewSectionReader(file, 0, size), bar))
	if _ = bar.Finish(); err != nil {
		return err
	}
	defer answer.Close()
	restored, err := awaitJob[archive.Restored]("restoring", answer)
	if err != nil {
		return err
	}
	rows := [][]any{{fmt.Sprintf("Restored a backup of %d records.", restored.Records)}}
	for _, subject := range restored.Skipped {
		rows = append(rows, []any{"Left out " + subject + "."})
	}
	if err := c.print(cmd, restored, rows...); err != nil || len(restored.Skipped) == 0 {
		return err
	}
	return fmt.Errorf("%d session(s) were left out, because this deployment has used their keys: restore into a new one to have them", len(restored.Skipped))
}

func checkBackup(file *os.File) (size int64, err error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, errors.New("it is not a regular file")
	}
	bar := newBar("checking", max(1, info.Size()), true)
	defer func() { _ = bar.Finish() }()
	_, err = archive.Check(io.TeeReader(file, bar))
	return info.Size(), err
}

// upload posts a stream, and returns the body of a successful answer.
func (c *client) upload(ctx context.Context, path string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url(path), body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/octet-stream")
	if token := strings.TrimSpace(os.Getenv("PIPELINE_TOKEN")); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	sender, err := c.http()
	if err != nil {
		return nil, err
	}
	resp, err := sender.Do(req)
	if err != nil {
		return nil, fmt.Errorf("lost the gateway (%w): run this again", err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	var failure gateway.ErrorBody
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&failure) // the status will do instead
	return nil, errors.New(cmp.Or(failure.Error.Message, c.url("")+" answered "+resp.Status))
}
