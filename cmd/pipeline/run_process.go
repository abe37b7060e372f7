package main

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// runInForeground runs a command on this process's terminal and files, and passes signals on to it.
// Ctx ends at a signal that came too early for that.
func runInForeground(ctx context.Context, args, env []string) (ended syscall.WaitStatus, _ error) {
	// On Linux the command is told when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	signals := make(chan os.Signal, len(passedSignals))
	for _, s := range passedSignals {
		if !signal.Ignored(s) { // as under nohup, and then the command inherits that
			signal.Notify(signals, s)
		}
	}
	relay := newSignalRelay()
	defer relay.close()
	if err := ctx.Err(); err != nil {
		return ended, err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	endWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return ended, &exec.Error{Name: args[0], Err: err}
	}
	exited := make(chan error, 1)
	go func() {
		var err error
		ended, err = awaitExit(cmd.Process)
		exited <- err
	}()
	for {
		select {
		case s := <-signals:
			relay.pass(cmd.Process, s)
		case err := <-exited:
			return ended, err
		}
	}
}
