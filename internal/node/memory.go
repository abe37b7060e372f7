package node

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server/sysmem"
)

// machineMemory returns how many bytes the process can have: the least of the machine's memory,
// its control groups' limits, and GOMEMLIMIT.
func machineMemory() int {
	least := min(debug.SetMemoryLimit(-1), cgroupMemory(os.DirFS("/")), math.MaxInt)
	if physical := sysmem.Memory(); physical > 0 {
		least = min(least, physical)
	}
	return int(least)
}

// cgroupMemory returns the least limit that a container or a systemd unit has on Linux, or the largest number.
func cgroupMemory(root fs.FS) int64 {
	files := []string{"sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes"}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // other systems have none
	for line := range strings.Lines(string(groups)) {
		if group, isVersion2 := strings.CutPrefix(strings.TrimSpace(line), "0::/"); isVersion2 {
			for ; fs.ValidPath(group) && group != "."; group = path.Dir(group) {
				files = append(files, path.Join("sys/fs/cgroup", group, "memory.max"))
			}
		}
	}
	least := int64(math.MaxInt64)
	for _, file := range files {
		text, _ := fs.ReadFile(root, file) // a group with no limit has no file, or one that says "max"
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			least = min(least, limit)
		}
	}
	return least
}
