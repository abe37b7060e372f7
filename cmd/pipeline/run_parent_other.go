//go:build !linux

package main

import "os/exec"

// endWithParent does nothing, since only Linux signals a process at its parent's death.
func endWithParent(*exec.Cmd) {}
