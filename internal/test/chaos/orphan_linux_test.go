package chaos

import "syscall"

// diesWithParent leaves no node behind, paused or not, if the test is killed.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
