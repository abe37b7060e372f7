package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/replay/explain"
)

const findUsage = "say whether the model saw this `text`, and if not, why not; exits with 1 if it did not, and 2 for an error"

func printFinding(out io.Writer, e *explain.Explanation, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(out, e)
	} else {
		for _, line := range e.Lines() {
			_, err = fmt.Fprintln(out, multiLine(line))
		}
	}
	if err == nil && !e.Seen {
		return errAnswerIsNo
	}
	return err
}

func (c *client) find(cmd *cobra.Command, key, at, text string) error {
	if _, err := explain.NewQuery(text); err != nil {
		return err
	}
	path := sessionPath(key, "/prompts/"+escapeKey(at)+"/sources?find="+url.QueryEscape(text))
	explanation, err := call[explain.Explanation](cmd.Context(), c, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	return printFinding(cmd.OutOrStdout(), &explanation, c.asJSON)
}

func findInExport(cmd *cobra.Command, file io.Reader, at, text string, asJSON bool) error {
	query, err := explain.NewQuery(text)
	if err != nil {
		return err
	}
	log, target, err := locateInExport(cmd.Context(), file, at)
	if err != nil {
		return err
	}
	explainer := explain.New(cmd.Context(), target, query)
	if err := replay.Fold(bytes.NewReader(log), explainer.Observe); err != nil {
		return err
	}
	explanation, err := explainer.Result()
	if err != nil {
		return err
	}
	return printFinding(cmd.OutOrStdout(), explanation, asJSON)
}
