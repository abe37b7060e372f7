package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backup FILE", Short: "Save every session and the plugins' state to a file", Args: takes(1)}
	cmd.Long = `Save every session and the plugins' state to a file, which only its owner can read.

The file has all that was acknowledged before the backup began, and all that a fork in it needs.
A session that is deleted meanwhile may leave text in the file, but is never restored.
If the backup fails, FILE is untouched.`
	cmd.RunE = newClient(cmd).backup
	return cmd
}

// backup gives the file its name only once it is whole and on disk.
func (c *client) backup(cmd *cobra.Command, args []string) error {
	if old, err := os.Stat(args[0]); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", args[0])
	}
	file, err := os.CreateTemp(filepath.Dir(args[0]), filepath.Base(args[0])+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	resp, err := c.send(cmd.Context(), http.MethodGet, adminPath+"backup", nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	bar := newBar("backing up", -1, true)
	summary, err := archive.Check(io.TeeReader(resp.Body, io.MultiWriter(file, bar)))
	_ = bar.Finish()
	if cause := resp.Trailer.Get(gateway.BackupErrorTrailer); cause != "" {
		err = errors.New(cause)
	}
	if err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = os.Rename(file.Name(), args[0])
	}
	if err != nil {
		return fmt.Errorf("nothing was saved: %w", err)
	}
	return c.print(cmd, summary, []any{fmt.Sprintf("Saved %d records to %s.", summary.Records, args[0])})
}
