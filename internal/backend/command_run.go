package backend

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/turnpipe/turnpipe/internal/backend/process"
)

// commandGrace is how long a program gets between SIGTERM and SIGKILL, and how long a
// pipe is waited for once the program has gone.
const commandGrace = time.Second

// run runs the program to its end, or until ctx ends or stdout fails. When it returns,
// the program's whole process group has been killed.
func (c *Command) run(ctx context.Context, prompt string, stdout, stderr io.Writer) error {
	// The signal for a parent's death is tied to the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Wait would close a pipe of its own while a slow client still had output to get.
	output, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	context.AfterFunc(ctx, func() { _ = output.Close() })

	cmd := exec.CommandContext(ctx, c.cfg.Args[0], c.cfg.Args[1:]...)
	cmd.Dir, cmd.Env = c.cfg.Dir, c.env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(prompt), writer, stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return process.SignalTree(cmd.Process, syscall.SIGTERM) }, commandGrace
	process.Isolate(cmd)
	err = cmd.Start()
	if _ = writer.Close(); err != nil {
		return err
	}
	var exit error
	pipe := &outputPipe{output, make(chan struct{})}
	go func() {
		if exit = cmd.Wait(); errors.Is(exit, exec.ErrWaitDelay) {
			exit = nil // it succeeded, and left a child holding a pipe
		}
		_ = process.SignalTree(cmd.Process, syscall.SIGKILL) // whatever is left of it
		pipe.orphan()
	}()
	if _, err = io.Copy(stdout, pipe); err != nil {
		stop()
	}
	<-pipe.orphaned
	return cmp.Or(err, exit)
}

// outputPipe ends soon after its program, even if a child that has left the process
// group keeps it open.
type outputPipe struct {
	file     *os.File
	orphaned chan struct{}
}

func (p *outputPipe) orphan() {
	p.hurry()
	close(p.orphaned)
}

// hurry does nothing where pipes have no deadlines.
func (p *outputPipe) hurry() { _ = p.file.SetReadDeadline(time.Now().Add(commandGrace)) }

func (p *outputPipe) Read(data []byte) (int, error) {
	select {
	case <-p.orphaned:
		p.hurry() // the time that the client took does not count
	default:
	}
	n, err := p.file.Read(data)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}
