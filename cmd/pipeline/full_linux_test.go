package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// inMountNamespace is true where a test may mount disks. Elsewhere it runs the test again in such
// a place, and is false once that run has passed.
func inMountNamespace(t *testing.T) bool {
	const inNamespace = "IN_MOUNT_NAMESPACE"
	if os.Getenv(inNamespace) != "" {
		return true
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
	return false
}

// smallDisk is a mounted disk, with a data folder on it.
type smallDisk struct {
	t         *testing.T
	dir, data string
}

func mountDisk(t *testing.T, size string) smallDisk {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return smallDisk{t, dir, filepath.Join(dir, "data")}
}

// fill is another program, which takes every byte that is free.
func (d smallDisk) fill() {
	filler, err := os.OpenFile(filepath.Join(d.dir, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(d.t, err)
	defer filler.Close()
	for piece := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(piece)
	}
	require.ErrorIs(d.t, err, syscall.ENOSPC)
}

func (d smallDisk) free() { require.NoError(d.t, os.Remove(filepath.Join(d.dir, "filler"))) }

// holds reports whether any file of the data folder has the text.
func (d smallDisk) holds(text string) bool { return folderHolds(d.t, d.data, text) }

func (p *process) readiness() tn.Response { return p.Do(http.MethodGet, "/readyz", nil) }

// awaitHealth waits until nothing is wrong, and has every way of asking say so.
func (p *process) awaitHealth() {
	p.T.Helper()
	p.Eventually("nothing is wrong", func() bool { return p.Do(http.MethodGet, adminPath+"status", nil).Get("ok").Bool() })
	p.readiness().OK()
	assert.Contains(p.T, p.ok("doctor"), "Nothing is wrong.")
}

// reports has both status and doctor print a finding.
func (p *process) reports(pattern string) {
	p.T.Helper()
	assert.Regexp(p.T, pattern, p.ok("status"))
	stdout, _, code := p.verb("doctor")
	assert.Regexp(p.T, pattern, stdout)
	assert.Equal(p.T, 1, code)
}

func (p *process) deletes(key string) {
	p.T.Helper()
	path := p.Session(key).Path("")
	p.Do(http.MethodDelete, path, nil).OK()
	p.Do(http.MethodGet, path, nil).Refused(http.StatusNotFound)
}

// fillWithSessions returns the keys of those that it has written before one was refused.
func (p *process) fillWithSessions() (keys []string) {
	for i := 0; ; i++ {
		require.Less(p.T, i, 1000, "the disk does not fill")
		key := fmt.Sprint(i)
		reply := p.Session(key).Commit("turn", tn.User(tn.Noise(i, 200_000)), tn.Assistant("noted"))
		if reply.Status != http.StatusOK {
			reply.Refused(http.StatusServiceUnavailable, "is full")
			return keys
		}
		keys = append(keys, key)
	}
}

func TestADiskThatAnotherProgramFillsCanBeReadFreedAndStartedOn(t *testing.T) {
	t.Parallel()
	if !inMountNamespace(t) {
		return
	}
	disk := mountDisk(t, "32m")
	disk.fill()
	_, stderr, _ := run(t, "", "serve", "--data", disk.data)
	assert.Regexp(t, "^pipeline: the data folder .* is full.*\n$", stderr)

	disk.free()
	p := startServe(t, "--data", disk.data)
	for i := range 8 {
		p.Session(fmt.Sprint(i)).Say(tn.Noise(i, 5000))
	}
	p.Session("0").Post("/fork", tn.Object{"sessionKey": "fork"}).OK()
	disk.fill()
	for range 3 {
		p.Session("7").Chat(tn.User("refused")).Refused(http.StatusServiceUnavailable, "is full")
	}
	p.readiness().Refused(http.StatusServiceUnavailable, "is full", "Delete sessions")
	p.reports(`\ndisk: on \S+, the data folder .* is full.*\n  Delete sessions`)
	for i := range 5 {
		p.deletes(fmt.Sprint(i))
		disk.fill()
	}
	assert.Len(t, p.Session("fork").Messages(), 2)
	assert.Equal(t, 1, strings.Count(p.output.String(), "could not write to the log"))

	for i, signal := range []os.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		p.stop(signal)
		disk.fill()
		p = startServe(t, "--data", disk.data)
		p.readiness().Refused(http.StatusServiceUnavailable, "is full")
		assert.Len(t, p.Session("7").Messages(), 2)
		p.deletes(fmt.Sprint(5 + i))
	}

	p.stop(syscall.SIGTERM)
	p = startServe(t, "--data", disk.data, "--retention=1s")
	p.Eventually("the rest expire", func() bool { return len(p.List("/api/v1/sessions")) == 0 })
	disk.free()
	p.Session("7").Say("after")
	p.awaitHealth()
	p.ok("verify")
}

// JetStream frees a block that is half deleted by copying the other half.
func TestAFullDiskHasRoomToCompactABlock(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it writes a whole block")
	}
	if !inMountNamespace(t) {
		return
	}
	const sessions = 58 // more than a block
	disk := mountDisk(t, "256m")
	p := startServe(t, "--data", disk.data)
	for i := range sessions {
		p.Session(fmt.Sprint(i)).Commit("turn", tn.User(tn.Noise(i, 200_000)), tn.Assistant("noted")).OK()
	}
	disk.fill()
	for i := 1; i < sessions; i++ {
		p.deletes(fmt.Sprint(i))
	}
	p.Eventually("it is ready", func() bool { return p.readiness().Status == http.StatusOK })
	assert.NotContains(t, p.output.String(), "has stopped writing")
	assert.Equal(t, tn.Noise(0, 200_000), p.Session("0").Texts()[0])
}

// The other program takes each loan that is not used at once.
func TestADeletedSessionIsErasedFromADiskThatStaysFull(t *testing.T) {
	t.Parallel()
	if !inMountNamespace(t) {
		return
	}
	disk := mountDisk(t, "64m")
	p := startServe(t, "--data", disk.data)
	p.Session("doomed-key").Say(tn.Noise(1, 5000))
	p.Session("kept").Say(tn.Noise(2, 50_000))
	p.stop(syscall.SIGTERM) // so that the projections' file has them
	p = startServe(t, "--data", disk.data)
	require.True(t, disk.holds("doomed-key") && disk.holds(tn.Noise(1, 20)))

	disk.fill()
	p.deletes("doomed-key")
	p.Eventually("no file holds the session", func() bool {
		disk.fill()
		time.Sleep(100 * time.Millisecond)
		return !disk.holds("doomed-key") && !disk.holds(tn.Noise(1, 20))
	})
	assert.Equal(t, tn.Noise(2, 50_000), p.Session("kept").Texts()[0])
	disk.free()
	p.ok("verify")
}

// The release before has left no reserve, and projections that cannot be used.
func TestAFullDiskCanBeUpgradedOnAndFreed(t *testing.T) {
	t.Parallel()
	if !inMountNamespace(t) {
		return
	}
	disk := mountDisk(t, "32m")
	p := startServe(t, "--data", disk.data)
	for i := range 4 {
		p.Session(fmt.Sprint(i)).Say(tn.Noise(i, 50_000))
	}
	p.stop(syscall.SIGTERM)
	require.NoError(t, os.Remove(filepath.Join(disk.data, "reserve")))
	views := filepath.Join(disk.data, "projections", "sessions.db")
	content, err := os.ReadFile(views)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(views, bytes.Repeat([]byte{1}, len(bytes.TrimRight(content, "\x00"))), 0o600))
	disk.fill()

	p = startServe(t, "--data", disk.data)
	p.readiness().Refused(http.StatusServiceUnavailable, "is full")
	for i := range 4 {
		assert.Len(t, p.Session(fmt.Sprint(i)).Messages(), 2)
		p.deletes(fmt.Sprint(i))
	}
	disk.free()
	p.awaitHealth()
	p.ok("verify")
}

func TestADiskThatTheLogFillsIsFreedByDeletions(t *testing.T) {
	t.Parallel()
	if !inMountNamespace(t) {
		return
	}
	disk := mountDisk(t, "24m")
	p := startServe(t, "--data", disk.data)
	keys := p.fillWithSessions()
	p.readiness().Refused(http.StatusServiceUnavailable, "is full")
	p.reports(`\ndisk: `)

	p.stop(syscall.SIGKILL)
	p = startServe(t, "--data", disk.data)
	for i, key := range keys {
		assert.Equal(t, tn.Noise(i, 200_000), p.Session(key).Texts()[0])
		p.deletes(key)
	}
	p.awaitHealth()
	p.Session("new").Say("after")
	p.ok("verify")
}

// The disk fills between a write's admission and the write, so JetStream itself meets the error.
func TestADiskThatFillsUnderAWriteLosesNothingAndServesAgain(t *testing.T) {
	t.Parallel()
	if !inMountNamespace(t) {
		return
	}
	disk := mountDisk(t, "64m")
	p := startServe(t, "--data", disk.data)
	hasFailed := func() bool { return strings.Contains(p.output.String(), "has stopped writing") }
	var acknowledged sync.Map
	for round := 0; !hasFailed(); round++ {
		require.Less(t, round, 100, "no write met the full disk")
		var writers sync.WaitGroup
		first := make(chan struct{}, 1)
		for w := range 16 {
			writers.Go(func() {
				s := p.Session(fmt.Sprint(round, "-", w))
				for turn := 1; s.Commit(fmt.Sprint(turn), tn.User(tn.Noise(turn, 8000)), tn.Assistant("noted")).Status == http.StatusOK; turn++ {
					acknowledged.Store(s.Key, turn)
					select {
					case first <- struct{}{}:
					default:
					}
				}
			})
		}
		<-first
		disk.fill()
		writers.Wait()
		disk.free()
		p.Eventually("it is ready", func() bool { return p.readiness().Status == http.StatusOK })
	}
	p.Session("new").Say("after")
	for key, turns := range acknowledged.Range {
		assert.GreaterOrEqual(t, len(p.Session(key.(string)).Messages()), 2*turns.(int))
	}
	p.awaitHealth()
	p.ok("verify")
}

// diskCluster is three processes, each on its own small disk.
type diskCluster struct {
	t         *testing.T
	addresses []string
	disks     []smallDisk
	nodes     []*process
}

func startOnDisks(t *testing.T, sizes ...string) *diskCluster {
	c := &diskCluster{t: t, addresses: tn.ClusterAddresses(t, len(sizes)), nodes: make([]*process, len(sizes))}
	for _, size := range sizes {
		c.disks = append(c.disks, mountDisk(t, size))
	}
	c.start(0, 1, 2)
	c.nodes[0].awaitHealth()
	return c
}

func (c *diskCluster) start(indices ...int) {
	for _, i := range indices {
		cmd := program(c.t, "serve", "--data", c.disks[i].data, fmt.Sprint("--name=n", i), "--cluster-listen", c.addresses[i], "--peers", strings.Join(c.addresses, ","))
		cmd.Env = append(cmd.Env, "PIPELINE_CLUSTER_SECRET=secret")
		c.nodes[i] = start(c.t, cmd)
	}
	for _, i := range indices {
		c.nodes[i].URL = c.nodes[i].await(`listening on (\S+)\n`, 1)[1]
	}
}

func TestAClusterThatItsLogFillsIsStartedAndFreed(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for elections")
	}
	if !inMountNamespace(t) {
		return
	}
	c := startOnDisks(t, "24m", "24m", "24m")
	keys := c.nodes[0].fillWithSessions()
	for _, p := range c.nodes {
		p.stop(syscall.SIGKILL)
	}
	c.start(0, 1, 2)
	for i, key := range keys {
		p := c.nodes[i%len(c.nodes)]
		assert.Equal(t, tn.Noise(i, 200_000), p.Session(key).Texts()[0])
		p.deletes(key)
	}
	for _, p := range c.nodes {
		p.awaitHealth()
		p.Session("new").Say("after")
		p.ok("verify")
	}
}

func TestAClusterNodeWhoseDiskFillsRecoversByItself(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for elections")
	}
	if !inMountNamespace(t) {
		return
	}
	c := startOnDisks(t, "64m", "64m", "64m")
	nodes, disks := c.nodes, c.disks
	healthy, victim := nodes[0], nodes[2]
	for _, key := range []string{"a", "b"} {
		healthy.Session(key).Say("hi")
	}

	turns := fillUntilSidelined(healthy, victim, disks[2])
	victim.Session("s").Chat(tn.User("refused")).Refused(http.StatusServiceUnavailable, "is full")
	victim.readiness().Refused(http.StatusServiceUnavailable, "is full")
	healthy.Session("s").Say("meanwhile")
	healthy.readiness().OK()
	healthy.reports(`(?s)\nn2 +no .*\ndisk: on n2, .*\nstorage: on n2, `)
	assert.Len(t, victim.Session("s").Messages(), 2*turns+2)
	victim.deletes("a")

	victim.stop(syscall.SIGKILL)
	disks[2].fill()
	c.start(2)
	victim = nodes[2]
	victim.readiness().Refused(http.StatusServiceUnavailable, "is full")

	disks[2].free()
	victim.awaitHealth()

	// With a node gone, only the one that recovered can make a majority.
	nodes[1].stop(syscall.SIGTERM)
	victim.Session("s").Say("after")
	assert.Len(t, healthy.Session("s").Messages(), 2*turns+4)

	disks[2].fill()
	healthy.Eventually("turns stop", func() bool { return strings.Contains(healthy.readiness().Body, "the disk is full on n2") })
	healthy.Session("s").Chat(tn.User("refused")).Refused(http.StatusServiceUnavailable, "too few nodes have room")
	healthy.deletes("b")
	disks[2].free()
	victim.ok("verify")
}

// JetStream frees some room as it stops, which another program may take while the next server is starting.
func TestAClusterNodeWhoseStorageCannotStartAgainStaysInTouch(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for elections")
	}
	if !inMountNamespace(t) {
		return
	}
	c := startOnDisks(t, "64m", "64m", "64m")
	healthy, victim, disk := c.nodes[0], c.nodes[2], c.disks[2]
	healthy.Session("a").Say("hi")
	turns := fillUntilSidelined(healthy, victim, disk)

	obstacle := filepath.Join(disk.data, "jetstream/SYS/_js_/_meta_/peers.idx.tmp")
	require.NoError(t, os.RemoveAll(obstacle))
	require.NoError(t, os.MkdirAll(filepath.Join(obstacle, "in the way"), 0o700))
	disk.free()
	victim.await(`could not start the embedded NATS again.*peers.idx.tmp`, 1)
	disk.fill()
	healthy.Eventually("the others know why it keeps no copy", func() bool {
		stdout, _, _ := healthy.verb("doctor")
		return regexp.MustCompile(`(?s)\ndisk: on n2, .*\nstorage: on n2, .*peers.idx.tmp`).MatchString(stdout)
	})
	healthy.Session("s").Say("meanwhile")
	assert.Len(t, victim.Session("s").Messages(), 2*turns+2)
	victim.deletes("a")

	require.NoError(t, os.RemoveAll(obstacle))
	disk.free()
	victim.awaitHealth()
	c.nodes[1].stop(syscall.SIGTERM)
	victim.Session("s").Say("after")
	victim.ok("verify")
}

// fillUntilSidelined returns how many turns it has taken in the session s.
func fillUntilSidelined(healthy, victim *process, disk smallDisk) (turns int) {
	disk.fill()
	healthy.Eventually("the full node's replica stops", func() bool {
		turns++
		healthy.Session("s").Commit(fmt.Sprint(turns), tn.User(tn.Noise(turns, 20_000)), tn.Assistant("noted")).OK()
		// Until it has heard that the others have the log, it spends its reserve on a new server.
		return strings.Contains(victim.output.String(), "the other nodes keep the log")
	})
	return turns
}
