package enginetest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
)

// maxReported bounds the steps that a failure lists. The later ones mostly follow from the first.
const maxReported = 3

// ReplayConfig shapes a [Replay]. The zero value expects the recorded prompts.
type ReplayConfig struct {
	// ContextWindow is the model's, in tokens. Zero means the recorded one.
	ContextWindow int
	// Golden names a text file of how the prompts are expected to differ from the
	// recorded ones, for a log of another engine or window. Each prompt must then be
	// within its budget too. A missing file is written, and the test fails that once.
	Golden string
}

// Replay reruns a file from `pipeline export` through a new engine from factory, as
// `pipeline replay --engine` does. It fails if the engine does, or if a prompt is not
// the recorded one, and then says what is missing, extra or different:
//
//	func TestTheRefundIsNotForgotten(t *testing.T) {
//		enginetest.Replay(t, "testdata/refund.jsonl", newEngine, enginetest.ReplayConfig{})
//	}
//
// No model is called: answers come from the log, or are labelled placeholders.
func Replay(t *testing.T, path string, factory func(t *testing.T) engine.Engine, cfg ReplayConfig) {
	t.Helper()
	e := factory(t)
	t.Cleanup(func() { dispose(t, e) })
	if err := cfg.check(t.Context(), path, e); err != nil {
		t.Errorf("%s: %v", path, err)
	}
}

func (cfg ReplayConfig) check(ctx context.Context, path string, e engine.Engine) error {
	rows, err := cfg.rerun(ctx, path, e)
	switch {
	case err != nil:
		return err
	case len(rows) == 0:
		return errors.New("the log has no model step to rerun")
	}
	if err := none(rows, "were refused", func(r whatif.Row) bool { return r.Refused != "" }); err != nil {
		return err
	}
	if cfg.Golden != "" {
		if err := none(rows, "are over their budget", func(r whatif.Row) bool { return r.Rerun.Tokens > r.Budget }); err != nil {
			return err
		}
		return matchGolden(cfg.Golden, rows)
	}
	if !slices.ContainsFunc(rows, func(r whatif.Row) bool { return r.Prompt != "" }) {
		return errors.New("the log has no recorded prompt to compare with: set ReplayConfig.Golden")
	}
	return none(rows, "differ from the log", func(r whatif.Row) bool { return r.Prompt != "" && len(r.Differences) > 0 })
}

func (cfg ReplayConfig) rerun(ctx context.Context, path string, e engine.Engine) (rows []whatif.Row, err error) {
	if cfg.ContextWindow < 0 {
		return nil, fmt.Errorf("the context window of %d tokens is negative", cfg.ContextWindow)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	recording, err := whatif.Load(file, "")
	if err != nil {
		return nil, err
	}
	options := whatif.Options{Engine: bus.Direct(e), Window: cfg.ContextWindow}
	_, err = recording.Rerun(ctx, options, func(row whatif.Row) error {
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// none returns an error that lists the first bad rows, if there are any.
func none(rows []whatif.Row, problem string, bad func(whatif.Row) bool) error {
	var found []string
	for _, row := range rows {
		if bad(row) {
			found = append(found, row.String())
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d prompts %s:\n%s", len(found), len(rows), problem, strings.Join(found[:min(len(found), maxReported)], ""))
}

// countedID matches the id of an entry that the rerun has made. It counts the host's events, which
// change from release to release.
var countedID = regexp.MustCompile(`\b[0-9A-Z]{10}0{10}[0-9A-Z]{6}\b`)

// matchGolden keeps each prompt's hash with its row, since excerpts do not show every change.
func matchGolden(path string, rows []whatif.Row) error {
	var got []string
	for _, row := range rows {
		got = append(got, fmt.Sprintf("%s  hash       %s", row, row.Hash))
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.MkdirAll(filepath.Dir(path), 0o755) // the write reports a failure
		if err = os.WriteFile(path, []byte(strings.Join(got, "\n\n")+"\n"), 0o644); err == nil {
			err = fmt.Errorf("%s has been written: read it, and run the test again", path)
		}
	}
	if err != nil {
		return err
	}
	const end = "no more steps"
	want := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")), "\n\n")
	want, got = append(want, end), append(got, end)
	for i := range min(len(want), len(got)) {
		if countedID.ReplaceAllString(want[i], "") != countedID.ReplaceAllString(got[i], "") {
			return fmt.Errorf("%s has\n%s\nand the engine now gives\n%s\nDelete the file to accept that", path, want[i], got[i])
		}
	}
	return nil
}
