package node

import "golang.org/x/sys/windows"

func measureDisk(dir string) (free, size int64) {
	var available, total uint64
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(path, &available, &total, nil) != nil {
		return unmeasured, unmeasured
	}
	return int64(available), int64(total)
}
