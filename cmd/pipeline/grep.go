package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/archive"
)

// lineSeparators are escaped in an event's own fields, such as a key, and not in a message.
var lineSeparators = strings.NewReplacer("\u2028", `\u2028`, "\u2029", `\u2029`)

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
			inJSON = inJSON[1 : len(inJSON)-1]
			files, err := archive.Search(folder, slices.Compact([]string{text, inJSON, lineSeparators.Replace(inJSON)})...)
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
