package main

import (
	"os/exec"
	"syscall"
)

// endWithParent has the command told to stop if its run is killed, which leaves it no way to its model.
func endWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
