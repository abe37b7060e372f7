package node

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/turnpipe/turnpipe/internal/backend/process"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// A command that exits is started again after a pause, which doubles up to
	// maxPause while it keeps exiting sooner than that.
	firstPause = 100 * time.Millisecond
	maxPause   = 30 * time.Second
	// maxOutputLine is the most of a command's output that goes into one log line.
	maxOutputLine = 4 << 10
	// lastOutputWait bounds the wait for output that a child outside the process group holds open.
	lastOutputWait = time.Second
)

// Command is a plugin that the node runs. Only the config file can name one.
type Command struct {
	Args []string
	// Dir is its working folder, and Env is added to its environment.
	Dir string
	Env []string
}

// commands keeps the configured plugins running.
type commands struct {
	logger *slog.Logger
	// busURL returns a plugin's URL, with its credentials.
	busURL func(id string) string
	// grace is how long a command gets between SIGTERM and SIGKILL.
	grace time.Duration

	mu      sync.Mutex
	running map[string]supervised
	all     sync.WaitGroup
}

type supervised struct {
	Command
	stop context.CancelFunc
	done chan struct{}
}

// run makes wanted the commands that are running. One that has changed starts again
// once its old process has ended, since the two may not be able to share their files.
func (c *commands) run(wanted map[string]Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, old := range c.running {
		if command, stays := wanted[id]; !stays || !reflect.DeepEqual(command, old.Command) {
			old.stop()
			c.running[id] = supervised{stop: old.stop, done: old.done}
		}
	}
	for id, command := range wanted {
		old := c.running[id]
		if old.Args != nil {
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		s := supervised{command, stop, make(chan struct{})}
		c.running[id] = s
		c.all.Go(func() {
			defer close(s.done)
			if old.done != nil {
				<-old.done
			}
			c.supervise(ctx, id, command)
		})
	}
}

func (c *commands) stop() {
	c.run(nil)
	c.all.Wait()
}

func (c *commands) supervise(ctx context.Context, id string, command Command) {
	// The signal for a parent's death is tied to the thread that started the child.
	runtime.LockOSThread()
	logger := c.logger.With("plugin", id)
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, maxPause) {
		started := time.Now()
		err := c.runOnce(ctx, id, command, logger)
		if ctx.Err() != nil {
			return
		}
		if time.Since(started) > maxPause {
			pause = firstPause
		}
		logger.Error("a plugin's command is not running, and will be started again", "error", err, "after", pause)
		_ = work.Sleep(ctx, pause) // the loop sees why it ended
	}
}

func (c *commands) runOnce(ctx context.Context, id string, command Command, logger *slog.Logger) error {
	cmd := exec.Command(command.Args[0], command.Args[1:]...)
	cmd.Dir, cmd.Env = command.Dir, slices.Concat(process.Environ(), command.Env, []string{"PIPELINE_BUS_URL=" + c.busURL(id)})
	process.Isolate(cmd)
	// Start would blame the program for a missing folder.
	if _, err := os.Stat(cmp.Or(command.Dir, ".")); err != nil {
		return err
	}

	// With a pipe of the system's, Wait does not wait for the children that have inherited it.
	output, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = writer, writer
	err = cmd.Start()
	if _ = writer.Close(); err != nil {
		return err
	}
	var exit error
	exited, silent := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(exited)
		exit = cmd.Wait()
	}()
	go func() {
		defer close(silent)
		logLines(logger, output)
	}()
	select {
	case <-exited:
	case <-ctx.Done():
		// A wrapper may exit at once, while the child that holds its output still drains.
		_ = process.SignalTree(cmd.Process, syscall.SIGTERM)
		awaitAll(c.grace, exited, silent)
	}
	_ = process.SignalTree(cmd.Process, syscall.SIGKILL) // whatever is left of it
	<-exited
	awaitAll(lastOutputWait, silent)
	return cmp.Or(exit, errors.New("exit status 0"))
}

func logLines(logger *slog.Logger, output io.Reader) {
	for lines := bufio.NewReaderSize(output, maxOutputLine); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		logger.Info("plugin output", "line", string(line))
	}
}

// awaitAll returns when every channel is closed, or after the timeout.
func awaitAll(timeout time.Duration, channels ...<-chan struct{}) {
	expired := time.After(timeout)
	for _, c := range channels {
		select {
		case <-c:
		case <-expired:
			return
		}
	}
}
