package node

import (
	"math"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestAProcessHasTheLeastMemoryOfItsControlGroups(t *testing.T) {
	const own, groups = "proc/self/cgroup", "sys/fs/cgroup/"
	for name, tc := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no groups":                {nil, math.MaxInt64},
		"a container":              {map[string]string{own: "0::/\n", groups + "memory.max": "512\n"}, 512},
		"a container of version 1": {map[string]string{own: "9:memory:/docker/a\n", groups + "memory/memory.limit_in_bytes": "512\n"}, 512},
		"a unit in a slice":        {map[string]string{own: "0::/a/b\n", groups + "a/b/memory.max": "max\n", groups + "a/memory.max": "256\n", groups + "c/memory.max": "1\n"}, 256},
	} {
		root := fstest.MapFS{}
		for file, text := range tc.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, tc.want, cgroupMemory(root), name)
	}
}
