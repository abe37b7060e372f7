//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var passedSignals = []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2}

func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// passSignal leaves out what a terminal has sent to the command too. Agents exit at a second Ctrl-C.
func passSignal(to *os.Process, s os.Signal) {
	if (s == syscall.SIGINT || s == syscall.SIGQUIT) && isInForeground() {
		return
	}
	_ = to.Signal(s) // it may have exited
}

func isInForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0) // a process can always ask for its own
	return err == nil && foreground == own
}

// exitLike ends this process as the command ended. A shell stops its script only if its child died of the interrupt.
func exitLike(ended *os.ProcessState) {
	status := ended.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		os.Exit(status.ExitStatus())
	}
	// Go prints its stacks at the other signals, or ignores them.
	if s := status.Signal(); slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL}, s) {
		signal.Reset(s)
		_ = syscall.Kill(os.Getpid(), s) // failing that, the code below says the same
		time.Sleep(time.Second)
	}
	os.Exit(128 + int(status.Signal()))
}
