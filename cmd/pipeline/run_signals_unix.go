//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var passedSignals = []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGCONT}

// witnessScript prints the number of each signal in its arguments as it gets it, and an empty line for each line that
// it reads. A trap makes read fail as the end of input does, and $caught tells the two apart.
const witnessScript = `trap '' TSTP TTIN TTOU
for s do trap "caught=1; echo $s" "$s"; done
while caught=; if read -r line; then echo; else [ "$caught" ]; fi; do :; done`

// witnessWait bounds the wait for the witness's answer.
const witnessWait = 2 * time.Second

// signalRelay passes on the signals that the command has not had already. Agents exit at a second Ctrl-C.
//
// The command stays in the run's process group, so that a pipeline or a script around the run keeps its terminal.
// A signal for that group reaches both, and Go does not say whom a signal was for. So the group has a third member,
// the witness: an idle shell, which gets only the signals that are for the whole group.
type signalRelay struct {
	// witness is nil if it could not be started, or has stopped answering.
	witness   *exec.Cmd
	questions io.Writer
	answers   *bufio.Scanner
	// forGroup holds the signals that the witness has reported, until the run gets its own copy.
	forGroup map[os.Signal]bool
}

func newSignalRelay() *signalRelay {
	r := &signalRelay{forGroup: map[os.Signal]bool{}}
	cmd := exec.Command("/bin/sh", "-c", witnessScript, "signal-witness")
	for _, s := range passedSignals {
		cmd.Args = append(cmd.Args, fmt.Sprintf("%d", s))
	}
	cmd.Env = []string{}
	questions, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	if inErr == nil && outErr == nil && cmd.Start() == nil {
		r.witness, r.questions, r.answers = cmd, questions, bufio.NewScanner(answers)
		r.ask() // once it answers, its traps are set
		clear(r.forGroup)
	}
	return r
}

// ask collects the signals that the witness has had so far, and reports whether it answered.
func (r *signalRelay) ask() bool {
	if r.witness == nil {
		return false
	}
	process := r.witness.Process
	defer time.AfterFunc(witnessWait, func() { _ = process.Kill() }).Stop()
	fmt.Fprintln(r.questions)
	for r.answers.Scan() {
		number, err := strconv.Atoi(r.answers.Text())
		if err != nil {
			return true
		}
		r.forGroup[syscall.Signal(number)] = true
	}
	r.close()
	return false
}

// wasForGroup falls back, without a witness, on the guess that the terminal sent what a terminal can.
func (r *signalRelay) wasForGroup(s os.Signal) bool {
	if !r.ask() {
		return (s == syscall.SIGINT || s == syscall.SIGQUIT) && isInForeground()
	}
	defer delete(r.forGroup, s)
	return r.forGroup[s]
}

func (r *signalRelay) pass(to *os.Process, s os.Signal) {
	own, _ := unix.Getpgid(0)        // a process can always ask for its own
	group, _ := unix.Getpgid(to.Pid) // the command may have made a group of its own
	if !r.wasForGroup(s) || group != own {
		_ = to.Signal(s) // it may have exited
	}
}

func (r *signalRelay) close() {
	if r.witness != nil {
		_ = r.witness.Process.Kill() // it may have exited
		_ = r.witness.Wait()
		r.witness = nil
	}
}
