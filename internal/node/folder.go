package node

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/gofrs/flock"
)

// A write needs marginBytes free, and its own size copiesOnDisk times over: in the
// log, in the projections, and in the pages that those replace.
const (
	marginBytes  = 4 << 20
	copiesOnDisk = 3
)

// folder is the data folder, locked for this process. The lock goes when the
// process does, however that ends.
type folder struct {
	dir  string
	lock *flock.Flock
	// broken holds why the embedded NATS has stopped writing, which takes a restart to mend.
	broken atomic.Pointer[string]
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
	return f, nil
}

// room is the log's [store.Config.Room].
func (f *folder) room(bytes int) error {
	if cause := f.broken.Load(); cause != nil {
		return fmt.Errorf("the data folder %s could not be written (%s): mend that, then restart the gateway", f.dir, *cause)
	}
	if bytes > 0 && freeBytes(f.dir) < marginBytes+copiesOnDisk*uint64(bytes) {
		return f.full()
	}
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
