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

// minFreeBytes is what a start needs: the streams' files and the projections'.
const minFreeBytes = 1 << 20

// lockFolder makes sure that this process alone can write the data folder, and
// that there is room to. The lock goes when the process does, however that ends.
func lockFolder(dir string) (unlock func() error, err error) {
	lock := flock.New(filepath.Join(dir, "lock"))
	err = os.MkdirAll(dir, 0o700)
	if err == nil {
		var locked bool
		if locked, err = lock.TryLock(); err == nil && !locked {
			return nil, fmt.Errorf("the data folder %s is locked by another pipeline: stop that one, or set --data", dir)
		}
	}
	if err == nil {
		probe := filepath.Join(dir, "probe")
		err = os.WriteFile(probe, make([]byte, minFreeBytes), 0o600)
		_ = os.Remove(probe) // one that stays is overwritten next time
	}
	if err == nil {
		return lock.Unlock, nil
	}
	_ = lock.Unlock()
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return nil, fmt.Errorf("the data folder %s is full (%w): free some space, or set --data", dir, err)
	}
	return nil, fmt.Errorf("the data folder %s cannot be written (%w): set --data", dir, err)
}

// listen names the flag that would mend its error.
func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen on %s (%w): choose another address with --%s", address, opErr.Err, flag)
	}
	return listener, err
}
