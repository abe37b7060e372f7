//go:build !(linux || darwin || freebsd)

package node

import "math"

// freeBytes leaves a full disk to be found by the write that fails.
func freeBytes(string) uint64 { return math.MaxUint64 }
