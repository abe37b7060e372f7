//go:build !unix

package process

import (
	"os"
	"os/exec"
	"syscall"
)

// Isolate does nothing where there are no process groups.
func Isolate(*exec.Cmd) {}

// SignalTree reaches only the process itself here, and kills one that cannot be signalled.
func SignalTree(p *os.Process, signal syscall.Signal) error {
	if p.Signal(signal) != nil {
		return p.Kill()
	}
	return nil
}
