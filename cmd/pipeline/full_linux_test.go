package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// smallDisk mounts a disk of 16 MiB. That takes a mount namespace, so the test is
// run again in one, and the first run gets "" once the second has passed.
func smallDisk(t *testing.T) string {
	const inNamespace = "IN_MOUNT_NAMESPACE"
	if os.Getenv(inNamespace) != "" {
		dir := t.TempDir()
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
			t.Skipf("cannot mount a small disk: %v", err)
		}
		t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
		return dir
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), inNamespace+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := again.CombinedOutput()
	if again.ProcessState == nil || strings.Contains(string(output), "--- SKIP") {
		t.Skipf("this system gives no mount namespace: %v %s", err, output)
	}
	require.NoError(t, err, string(output))
	return ""
}

func TestAFullDiskIsReportedAndLosesNothing(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	data, filler := filepath.Join(disk, "data"), filepath.Join(disk, "filler")
	fill := func() { require.ErrorIs(t, os.WriteFile(filler, make([]byte, 17<<20), 0o600), syscall.ENOSPC) }

	fill()
	_, stderr, _ := run(t, "", "serve", "--data", data)
	assert.Regexp(t, "^pipeline: the data folder .* is full.*\n$", stderr)

	require.NoError(t, os.Remove(filler))
	p := startServe(t, "--data", data)
	s := p.Session("a")
	s.Say("before")
	fill()
	for range 3 {
		s.Chat(tn.User("refused")).Refused(http.StatusServiceUnavailable, "is full")
	}
	p.Do(http.MethodGet, "/readyz", nil).Refused(http.StatusServiceUnavailable, "is full")
	assert.Len(t, s.Messages(), 2)

	require.NoError(t, os.Remove(filler))
	s.Say("after")
	assert.Len(t, s.Messages(), 4)
	p.stop(syscall.SIGTERM)
	assert.Equal(t, 1, strings.Count(p.output.String(), "could not write to the log"))
}
