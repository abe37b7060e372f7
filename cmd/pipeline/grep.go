package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/archive"
)

func grepCommand() *cobra.Command {
	return &cobra.Command{
		Use: "grep TEXT FOLDER", Short: "List the files of a data folder that hold a text, even in compressed or deleted records", Args: takes(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			text := args[0]
			if text == "" {
				return errors.New("the text to look for is empty")
			}
			folder, err := filepath.EvalSymlinks(args[1])
			if err != nil {
				return err
			}
			inJSON := string(engine.JSONString(text))
			files, err := archive.Search(folder, text, inJSON[1:len(inJSON)-1])
			if err != nil {
				return err
			}
			if len(files) == 0 {
				return errAnswerIsNo
			}
			for _, file := range files {
				fmt.Fprintln(cmd.OutOrStdout(), file)
			}
			return nil
		},
	}
}
