package node

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives a command a process group, so that a terminal's interrupt does not
// stop it before the node has drained, and has it stopped if the node is killed.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

// signalTree reaches the children of a wrapper such as `go run` or a shell too.
func signalTree(p *os.Process, signal syscall.Signal) error { return syscall.Kill(-p.Pid, signal) }
