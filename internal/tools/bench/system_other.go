//go:build !linux

package bench

import (
	"io/fs"
	"time"
)

// processorTime is known only on Linux.
func processorTime(int) time.Duration { return 0 }

// allocated is a file's size, with any holes.
func allocated(file fs.FileInfo) int64 { return file.Size() }
