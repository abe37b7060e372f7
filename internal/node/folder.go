package node

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

// folder is the data folder, locked for this process. The lock goes when the
// process does, however that ends.
type folder struct {
	dir     string
	lock    *flock.Flock
	reserve *reserve
	writes  writes
}

func lockFolder(dir string) (*folder, error) {
	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
	locked, err := false, os.MkdirAll(dir, 0o700)
	if err == nil {
		locked, err = f.lock.TryLock()
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return nil, f.full()
	case err != nil:
		return nil, fmt.Errorf("the data folder %s cannot be written (%w): set --data", dir, err)
	case !locked:
		return nil, fmt.Errorf("the data folder %s is locked by another pipeline: stop that one, or set --data", dir)
	}
	f.reserve = openReserve(dir)
	return f, nil
}

// makeRoomToStart refuses only a new folder. One that holds a log must start, or nothing in it could be deleted.
func (f *folder) makeRoomToStart() error {
	free := f.reserve.lend(blockBytes)
	if _, err := os.Stat(filepath.Join(f.dir, "jetstream")); err != nil && free < smallWriteBytes {
		return f.full()
	}
	f.reserve.refill(0)
	return nil
}

func (f *folder) full() error {
	return fmt.Errorf("the data folder %s is full: no space is left on its disk", f.dir)
}

// listen names the flag that would mend its error.
func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen on %s (%w): choose another address with --%s", address, opErr.Err, flag)
	}
	return listener, err
}
