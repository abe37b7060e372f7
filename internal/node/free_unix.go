//go:build linux || darwin || freebsd

package node

import "syscall"

func measureDisk(dir string) (free, size int64) {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return unmeasured, unmeasured
	}
	//nolint:unconvert // the types differ between systems
	return max(0, int64(stat.Bavail)) * int64(stat.Bsize), int64(stat.Blocks) * int64(stat.Bsize)
}
