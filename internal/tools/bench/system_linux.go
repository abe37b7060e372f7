package bench

import (
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// processorTime is what a running process has used, in all its threads. It reads the
// process's own clock, since /proc counts only in hundredths of a second.
func processorTime(pid int) time.Duration {
	const scheduled = 2 // as clock_getcpuclockid(3) makes the clock's id
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|scheduled), &used); err != nil {
		return 0
	}
	return time.Duration(used.Nano())
}

// allocated is the size of a file's blocks, which leaves out its holes.
func allocated(file fs.FileInfo) int64 { return file.Sys().(*syscall.Stat_t).Blocks * 512 }
