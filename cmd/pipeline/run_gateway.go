package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	serveRunsVerb = "serve-runs"
	folderPoll    = 20 * time.Millisecond
)

// serveRunsCommand is the gateway that a run starts.
func serveRunsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: serveRunsVerb, Short: "Run a gateway that stops after its last run", Args: takes(0), Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := context.WithCancel(cmd.Context())
			defer stop()
			go paceCollector(ctx)
			load := func() (node.Config, error) {
				cfg, err := node.LoadConfig(cmd.Flags(), os.Getenv)
				cfg.ServeRuns(stop)
				return cfg, err
			}
			return serve(ctx, load, false, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().AddFlagSet(node.Flags())
	return cmd
}

// sharedFlags returns the flags that were given for the gateway, and not for one run.
func sharedFlags(flags *pflag.FlagSet) (args []string) {
	node.Flags().VisitAll(func(setting *pflag.Flag) {
		if given := flags.Lookup(setting.Name); given.Changed && !node.IsRunSetting(given.Name) {
			args = append(args, "--"+given.Name+"="+given.Value.String())
		}
	})
	return args
}

// sharedEnviron leaves out the variables that are for one run, so that no other gets its upstream or its key.
func sharedEnviron(req gateway.RunRequest) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		variable, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		name, ours := strings.CutPrefix(variable, "PIPELINE_")
		name = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
		_, given := req.Settings[name]
		return ours && given && node.IsRunSetting(name)
	})
}

// gatewayFolder is a data folder, and the flags and variables to start its gateway with.
type gatewayFolder struct {
	dir        string
	flags, env []string
}

// locked runs do while no other run looks at the folder. To look is to take the gateway's
// lock for a moment, which would fail a gateway that is starting.
func (f gatewayFolder) locked(ctx context.Context, do func() error) error {
	lock := flock.New(filepath.Join(f.dir, runFolder, "lock"))
	err := os.MkdirAll(filepath.Join(f.dir, runFolder), 0o700)
	if err == nil {
		_, err = lock.TryLockContext(ctx, folderPoll)
	}
	if err != nil {
		return fmt.Errorf("the data folder %s cannot be used: %w", f.dir, err)
	}
	defer lock.Close()
	return do()
}

// locate is [node.Locate].
func (f gatewayFolder) locate(ctx context.Context) (url string, taken bool, err error) {
	err = f.locked(ctx, func() (err error) {
		url, taken, err = node.Locate(f.dir)
		return err
	})
	return url, taken, err
}

// findOrStart returns the URL of the folder's gateway, which is empty while that starts or stops.
func (f gatewayFolder) findOrStart(ctx context.Context) (url string, err error) {
	err = f.locked(ctx, func() (err error) {
		var taken bool
		if url, taken, err = node.Locate(f.dir); err == nil && !taken {
			url, err = f.start(ctx)
		}
		return err
	})
	return url, err
}

// start starts a gateway that no terminal's signals reach and that outlives this process, and waits for it.
func (f gatewayFolder) start(ctx context.Context) (url string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	logPath := filepath.Join(f.dir, node.RunLog)
	output, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer output.Close()
	cmd := exec.Command(self, append([]string{serveRunsVerb}, f.flags...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = f.env, output, output
	detach(cmd)
	if err := cmd.Start(); err != nil {
		return "", fmt.Errorf("cannot start a gateway: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for ticks := time.Tick(folderPoll); url == ""; url = node.Address(f.dir) {
		select {
		case <-ticks:
		case <-exited:
			return "", errors.New("the gateway did not start: " + lastLine(logPath))
		case <-ctx.Done():
			return "", fmt.Errorf("the gateway has not started (%w): see %s", ctx.Err(), logPath)
		}
	}
	return url, nil
}

func lastLine(path string) string {
	text, _ := os.ReadFile(path) // then there is no more to say
	text = bytes.TrimSpace(text)
	return strings.TrimPrefix(string(text[bytes.LastIndexByte(text, '\n')+1:]), "pipeline: ")
}

// awaitAddress returns once the folder has a gateway that serves.
func (f gatewayFolder) awaitAddress(ctx context.Context) (url string, err error) {
	for url == "" && work.Sleep(ctx, retryPause) == nil {
		url = node.Address(f.dir)
	}
	return url, ctx.Err()
}

// awaitStop returns once the gateway has let go of the folder, another has it, or ctx has ended.
func (f gatewayFolder) awaitStop(ctx context.Context) {
	for withdrawn := false; work.Sleep(ctx, folderPoll) == nil; {
		url, taken, err := f.locate(ctx)
		if err != nil || !taken || withdrawn && url != "" {
			return
		}
		withdrawn = url == ""
	}
}
