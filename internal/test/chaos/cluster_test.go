//go:build unix

package chaos

import (
	"cmp"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	clusterSize = 3
	// patience bounds each wait for the cluster, but for those that grow with the log.
	patience = 90 * time.Second
	// pollEvery keeps the waits from taking the nodes' processor time.
	pollEvery = 100 * time.Millisecond
)

// copyPatience bounds a wait for a node to copy or read the whole log.
func copyPatience() time.Duration { return patience + time.Duration(*minTurns)*5*time.Millisecond }

// binary is the program. Unless binaryVariable names one, build makes it.
var binary string

const binaryVariable = "TURNPIPE_BINARY"

var build = sync.OnceValues(func() ([]byte, error) {
	if os.Getenv(binaryVariable) != "" {
		return nil, nil
	}
	return exec.Command("go", "build", "-o", binary, "../../../cmd/pipeline").CombinedOutput()
})

func TestMain(m *testing.M) {
	if os.Getenv(optInVariable) != "" {
		enterMountNamespace()
	}
	folder, err := os.MkdirTemp("", "chaos")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)
	binary = cmp.Or(os.Getenv(binaryVariable), filepath.Join(folder, "pipeline"))
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = 64
	m.Run()
}

// node is a place in the cluster, which one process after another fills. Only the
// test's goroutine may start or signal it.
type node struct {
	tn.Client
	// name and data change when the machine is replaced. disk holds data.
	name, data, disk string
	args, env        []string
	// outdated says that it runs the last release.
	outdated atomic.Bool
	log      *os.File
	// links carry all of its routes, whichever end made them.
	links []*link

	cmd    *exec.Cmd
	exited chan struct{}
}

type cluster struct {
	t     *testing.T
	nodes []*node
	// machines is how many names have been given out.
	machines int
}

// layout says how a cluster differs from three nodes of this build on the machine's own disk.
type layout struct {
	outdated bool
	// disks has the folders for the nodes' data, by index.
	disks map[int]string
}

// startCluster returns once every node is ready.
//
// Each node reaches each other one through a link of its own. What a node advertises
// is a dead end, so that gossip cannot make a route around the links.
func startCluster(t *testing.T, layout layout, flags ...string) *cluster {
	output, err := build()
	require.NoError(t, err, "%s", output)
	logs, err := os.MkdirTemp("", "chaos-logs")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the nodes' logs are in %s", logs)
		} else {
			os.RemoveAll(logs)
		}
	})
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PIPELINE_") })
	env = append(env, "PIPELINE_CLUSTER_SECRET="+rand.Text())

	c, addresses := &cluster{t: t}, freeAddresses(t, 2*clusterSize)
	web, routes := addresses[:clusterSize], addresses[clusterSize:]
	for i := range clusterSize {
		c.nodes = append(c.nodes, &node{Client: tn.Client{T: t, URL: "http://" + web[i]}, env: env, disk: cmp.Or(layout.disks[i], t.TempDir())})
		c.nodes[i].outdated.Store(layout.outdated)
		c.renew(c.nodes[i])
	}
	for i, n := range c.nodes {
		var peers []string
		for j, peer := range c.nodes {
			if j != i {
				l := startLink(t, routes[j])
				peers, n.links, peer.links = append(peers, l.address), append(n.links, l), append(peer.links, l)
			}
		}
		n.args = append([]string{
			"--listen", web[i], "--bus-listen", "127.0.0.1:0",
			"--cluster-listen", routes[i], "--cluster-advertise", startLink(t, "").address, "--peers", strings.Join(peers, ","),
		}, flags...)
		n.log, err = os.OpenFile(filepath.Join(logs, n.name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
		require.NoError(t, err)
		n.start()
		t.Cleanup(func() {
			_ = n.cmd.Process.Kill() // it may have exited
			<-n.exited
			n.log.Close()
		})
	}
	c.awaitReady()
	return c
}

// renew makes a place a new machine, with a new name and nothing on its disk.
func (c *cluster) renew(n *node) {
	require.NoError(c.t, os.RemoveAll(n.data))
	c.machines++
	n.name = fmt.Sprint("n", c.machines)
	n.data = filepath.Join(n.disk, n.name)
}

// besides returns a node other than n.
func (c *cluster) besides(n *node) *node { return c.nodes[(slices.Index(c.nodes, n)+1)%clusterSize] }

// freeAddresses picks ports below the range that systems hand out, so that nothing
// takes one while its node is down.
func freeAddresses(t *testing.T, count int) (addresses []string) {
	for attempt := 0; len(addresses) < count; attempt++ {
		require.Less(t, attempt, 1000, "there is no free port")
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 20000+mathrand.IntN(12000))); err == nil {
			defer listener.Close()
			addresses = append(addresses, listener.Addr().String())
		}
	}
	return addresses
}

func (c *cluster) awaitReady() {
	c.t.Helper()
	for _, n := range c.nodes {
		n.awaitReady()
	}
}

// note puts what is done to a node in its log, among what it says of it.
func (n *node) note(what string) {
	fmt.Fprintf(n.log, "time=%s chaos: %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), what)
}

func (n *node) start() {
	n.note("start as " + n.name)
	program := binary
	if n.outdated.Load() {
		program = os.Getenv(releasedVariable)
	}
	cmd, exited := exec.Command(program, append([]string{"serve", "--name", n.name, "--data", n.data}, n.args...)...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = n.env, n.log, n.log, diesWithParent()
	require.NoError(n.T, cmd.Start())
	n.cmd, n.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // stop looks at the outcome
		close(exited)
	}()
}

func (n *node) hasExited() bool {
	select {
	case <-n.exited:
		return true
	default:
		return false
	}
}

func (n *node) signal(signal syscall.Signal) {
	n.T.Helper()
	n.note("signal: " + signal.String())
	require.NoError(n.T, n.cmd.Process.Signal(signal), "%s has exited by itself", n.name)
}

func (n *node) stop(signal syscall.Signal) {
	n.T.Helper()
	n.signal(signal)
	await(n.T, n.name+" exits", n.hasExited)
	if signal != syscall.SIGKILL {
		require.Zero(n.T, n.cmd.ProcessState.ExitCode(), "the exit code of %s", n.name)
	}
}

func (n *node) readiness() tn.Response { return n.attempt(attemptTimeout, get("/readyz")) }

func (n *node) isolate() {
	n.note("isolate")
	for _, l := range n.links {
		l.cut()
	}
}

func (n *node) rejoin() {
	n.note("rejoin")
	for _, l := range n.links {
		l.mend()
	}
}

func (n *node) awaitReady() {
	n.T.Helper()
	for start := time.Now(); ; time.Sleep(pollEvery) {
		require.False(n.T, n.hasExited(), "%s has exited by itself", n.name)
		reply := n.readiness()
		if reply.Status == http.StatusOK {
			return
		}
		require.Less(n.T, time.Since(start), copyPatience(), "%s is not ready: %s", n.name, describe(reply))
	}
}

func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(pollEvery) {
		require.Less(t, time.Since(start), patience, "still waiting until %s", what)
	}
}
