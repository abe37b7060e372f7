//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// stopGrace is how long a command stays stopped before its run stops too.
const stopGrace = 50 * time.Millisecond

// detach also keeps from the gateway the descriptors that this process inherited, or it would hold a caller's pipe open.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	open, _ := os.ReadDir("/dev/fd") // without it they cannot be listed
	highest := syscall.Stderr
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			highest = max(highest, fd)
		}
	}
	cmd.ExtraFiles = make([]*os.File, highest-syscall.Stderr) // a nil file is closed in the child
}

// awaitExit stops this process whenever the command stops, since a shell watches only its own child.
func awaitExit(command *os.Process) (syscall.WaitStatus, error) {
	for {
		status, _, err := awaitChange(command, unix.WUNTRACED)
		if err != nil || status.Exited() || status.Signaled() {
			return status, err
		}
		// Away from a terminal, whoever sent SIGSTOP will continue the command alone, and would leave the run stopped.
		byJobControl := slices.Contains([]syscall.Signal{syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU}, status.StopSignal())
		if !byJobControl && !isInForeground() {
			continue
		}
		// Ctrl-Z stops both processes. The pause lets that happen first, so that the run does not stop again after fg.
		time.Sleep(stopGrace)
		switch status, changed, err := awaitChange(command, unix.WNOHANG|unix.WCONTINUED); {
		case err != nil, changed && (status.Exited() || status.Signaled()):
			return status, err
		case !changed:
			_ = syscall.Kill(os.Getpid(), syscall.SIGTSTP) // the system drops it if there is no shell to continue the run
		}
	}
}

func awaitChange(command *os.Process, options int) (status syscall.WaitStatus, changed bool, _ error) {
	for {
		pid, err := syscall.Wait4(command.Pid, &status, options, nil)
		if !errors.Is(err, syscall.EINTR) {
			return status, pid > 0, err
		}
	}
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
func exitLike(status syscall.WaitStatus) {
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
