//go:build linux || darwin || freebsd

package node

import (
	"math"
	"syscall"
)

// freeBytes takes a disk that cannot be measured to have room.
func freeBytes(dir string) uint64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return math.MaxUint64
	}
	return uint64(stat.Bavail) * uint64(stat.Bsize) //nolint:unconvert // the types differ between systems
}
