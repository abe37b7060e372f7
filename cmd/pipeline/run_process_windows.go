package main

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

var passedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// detach gives the gateway a console of its own, with no window, so that closing this one does not end it.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}

// passSignal has nothing to do, since a console sends its events to every process on it.
func passSignal(*os.Process, os.Signal) {}

func exitLike(ended *os.ProcessState) { os.Exit(ended.ExitCode()) }
