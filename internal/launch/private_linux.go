package launch

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// memoryFile's path leads through this process, since wrappers such as npx do not pass descriptors on.
func memoryFile(content []byte) (file *os.File, path string, err error) {
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return nil, "", err
	}
	fd, err := unix.MemfdCreate("turnpipe", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, "", err
	}
	file = os.NewFile(uintptr(fd), "turnpipe")
	if _, err := file.Write(content); err != nil {
		file.Close()
		return nil, "", err
	}
	return file, fmt.Sprintf("/proc/%s/fd/%d", self, fd), nil
}
