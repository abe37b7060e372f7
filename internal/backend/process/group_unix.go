//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"
)

// Isolate gives a command a process group, so that a terminal's interrupt does not stop
// it before the gateway has drained. On Linux it is also stopped when the thread that
// started it ends, as it does if the gateway is killed.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
}

// SignalTree reaches the children of a wrapper such as `go run` or a shell too.
func SignalTree(p *os.Process, signal syscall.Signal) error { return syscall.Kill(-p.Pid, signal) }
