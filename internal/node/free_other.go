//go:build !(linux || darwin || freebsd || windows)

package node

func measureDisk(string) (free, size int64) { return unmeasured, unmeasured }
