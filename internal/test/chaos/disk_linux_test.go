package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	inNamespace = "IN_MOUNT_NAMESPACE"
	// roomySize is more than a run needs. A tmpfs takes only the memory that its files do.
	roomySize = "size=16g"
)

// enterMountNamespace runs the tests again where they may mount disks, and exits as they do.
// It returns in there, or if the system gives no such namespace.
func enterMountNamespace() {
	if os.Getenv(inNamespace) != "" {
		return
	}
	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), inNamespace+"=1"), os.Stdout, os.Stderr
	again.SysProcAttr = diesWithParent()
	again.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS
	again.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	again.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	if _ = again.Run(); again.ProcessState != nil {
		os.Exit(again.ProcessState.ExitCode())
	}
}

// mountDisk returns a disk that [fill] can fill.
func mountDisk(t *testing.T) (string, error) {
	if os.Getenv(inNamespace) == "" {
		return "", errors.New("this system gives no mount namespace")
	}
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, roomySize); err != nil {
		return "", fmt.Errorf("mount a disk: %w", err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir, nil
}

// fill shrinks a disk to little more than it holds, and takes the rest and whatever comes
// free, until stop. The disk then stays full until free.
func fill(t *testing.T, disk string) (stop, free func()) {
	const slack = 32 << 20 // for what the node writes in the meantime
	var usage syscall.Statfs_t
	require.NoError(t, syscall.Statfs(disk, &usage))
	size := (usage.Blocks-usage.Bfree)*uint64(usage.Bsize) + slack
	require.NoError(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, fmt.Sprint("size=", size)))
	filler, err := os.Create(filepath.Join(disk, "filler"))
	require.NoError(t, err)
	stop = work.Start(func(ctx context.Context) {
		chunk := make([]byte, 1<<20)
		for ctx.Err() == nil {
			if _, err := filler.Write(chunk); err != nil {
				assert.ErrorIs(t, err, syscall.ENOSPC)
				time.Sleep(backOff)
			}
		}
	})
	free = sync.OnceFunc(func() {
		stop()
		assert.NoError(t, errors.Join(filler.Close(), os.Remove(filler.Name()), syscall.Mount("", disk, "", syscall.MS_REMOUNT, roomySize)))
	})
	t.Cleanup(free)
	return stop, free
}
