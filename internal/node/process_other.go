//go:build !linux

package node

import (
	"os"
	"os/exec"
	"syscall"
)

func isolate(*exec.Cmd) {}

// signalTree reaches only the process itself here, and kills one that cannot be signalled.
func signalTree(p *os.Process, signal syscall.Signal) error {
	if p.Signal(signal) != nil {
		return p.Kill()
	}
	return nil
}
