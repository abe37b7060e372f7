package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/turnpipe/turnpipe/internal/backend/process"
)

const (
	anyPort      = "127.0.0.1:0"
	startTimeout = 2 * time.Minute
	stopTimeout  = time.Minute
	pollEvery    = 2 * time.Millisecond
)

// child is a run of the program: a gateway, the floor or a worker.
type child struct {
	cmd     *exec.Cmd
	output  string
	started time.Time
	exited  chan struct{}
	// url and busURL are set once it is ready.
	url, busURL string
}

func (r *run) start(env []string, args ...string) (*child, error) {
	output, err := os.CreateTemp(r.Dir, "output-")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	c := &child{cmd: exec.Command(r.Program, args...), output: output.Name(), started: time.Now(), exited: make(chan struct{})}
	c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = append(process.Environ(), env...), output, output
	process.Isolate(c.cmd)
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = c.cmd.Wait() // an early exit shows as a failed request
		close(c.exited)
	}()
	r.children = append(r.children, c)
	return c, nil
}

// launch starts a gateway on the data folder of that name, with default settings but for flags.
func (r *run) launch(data string, env []string, flags ...string) (*child, error) {
	args := []string{"serve", "--data", filepath.Join(r.Dir, data), "--listen", anyPort, "--bus-listen", anyPort, "--upstream", r.model.URL + "/v1"}
	return r.start(append(env, "PIPELINE_TOKEN="+token), slices.Concat(args, r.profileAs(data), flags)...)
}

// profileAs returns the flags for a profile of that name, if profiles are wanted.
func (r *run) profileAs(name string) []string {
	if r.Profiles == "" {
		return nil
	}
	return []string{"--cpu-profile", filepath.Join(r.Profiles, r.name+"-"+name+".pprof")}
}

// unsynced is for a gateway that only writes a log to be measured later.
var unsynced = []string{"--sync", "periodic"}

// gateway is launch, and waits until it is ready.
func (r *run) gateway(ctx context.Context, data string, flags ...string) (*child, error) {
	c, err := r.launch(data, nil, flags...)
	if err != nil {
		return nil, err
	}
	return c, c.ready(ctx)
}

func (r *run) floor(ctx context.Context) (*child, error) {
	c, err := r.start(nil, "bench", "floor", filepath.Join(r.Dir, "floor"+strconv.Itoa(len(r.children))), r.model.URL)
	if err != nil {
		return nil, err
	}
	return c, c.ready(ctx)
}

// verb runs a command of the program to its end.
func (r *run) verb(ctx context.Context, args ...string) (*os.ProcessState, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, r.Program, args...)
	cmd.Env, cmd.Stderr = append(process.Environ(), "PIPELINE_TOKEN="+token), &complaint
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("pipeline %s: %w: %s", args[0], err, &complaint)
	}
	return cmd.ProcessState, nil
}

var (
	listening = regexp.MustCompile(`is listening on (\S+)\n`)
	busLine   = regexp.MustCompile(`nats://\S+`)
)

func (c *child) ready(ctx context.Context) error {
	return c.await(ctx, "become ready", func() bool {
		said, _ := os.ReadFile(c.output) // the next poll tries again
		match := listening.FindSubmatch(said)
		if match == nil {
			return false
		}
		c.url, c.busURL = string(match[1]), "nats://"+token+"@"+string(bytes.TrimPrefix(busLine.Find(said), []byte("nats://")))
		_, err := c.ask(ctx, "GET", "/readyz", "")
		return err == nil
	})
}

func (c *child) await(ctx context.Context, what string, done func() bool) error {
	for deadline := time.After(startTimeout); !done(); {
		select {
		case <-time.After(pollEvery):
			continue
		case <-ctx.Done():
			return ctx.Err()
		case <-c.exited:
		case <-deadline:
		}
		said, _ := os.ReadFile(c.output) // it is only a hint
		return fmt.Errorf("pipeline %s did not %s: %s", c.cmd.Args[1], what, said[max(0, len(said)-1000):])
	}
	return nil
}

func (c *child) stop() {
	_ = c.cmd.Process.Signal(syscall.SIGTERM) // it may have exited
	kill := time.AfterFunc(stopTimeout, func() { _ = c.cmd.Process.Kill() })
	<-c.exited
	kill.Stop()
}

func (r *run) stopAll() {
	for _, c := range slices.Backward(r.children) {
		c.stop()
	}
}
