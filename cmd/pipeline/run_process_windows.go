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

// signalRelay has nothing to do, since a console sends its events to every process on it.
type signalRelay struct{}

func newSignalRelay() signalRelay               { return signalRelay{} }
func (signalRelay) pass(*os.Process, os.Signal) {}
func (signalRelay) close()                      {}

func awaitExit(command *os.Process) (syscall.WaitStatus, error) {
	state, err := command.Wait()
	if err != nil {
		return syscall.WaitStatus{}, err
	}
	return state.Sys().(syscall.WaitStatus), nil
}

func exitLike(status syscall.WaitStatus) { os.Exit(status.ExitStatus()) }
