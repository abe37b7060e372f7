package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE", Short: "Load a backup into a deployment that has no sessions", Args: takes(1)}
	cmd.Long = `Load a backup into a deployment that has no sessions.

The gateway first checks the whole file, and keeps a copy in its data folder meanwhile. Plugins and
slots are replaced by the backup's. Nothing is served until all is there, so keep clients away.
If it is interrupted, run it again with the same file, through any node.

A session whose key the deployment has used, even for one since deleted, is left out and listed,
and the exit status is then 1.`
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
	body := io.TeeReader(io.NewSectionReader(file, 0, size), bar)
	answer, err := c.stream(cmd.Context(), http.MethodPost, adminPath+"restore", "application/octet-stream", body)
	_ = bar.Finish()
	if lost, is := errors.AsType[*net.OpError](err); is {
		return fmt.Errorf("lost the gateway (%w): run this again", lost)
	}
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	restored, err := awaitJob[archive.Restored]("restoring", answer.Body)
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
