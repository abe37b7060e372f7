//go:build unix

package chaos

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	clusterSize = 3
	// patience bounds each wait for the cluster.
	patience = 90 * time.Second
)

// binary is where build puts the program.
var binary string

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-o", binary, "../../../cmd/pipeline").CombinedOutput()
})

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "chaos")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)
	binary = filepath.Join(folder, "pipeline")
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = 64
	m.Run()
}

// node is a place in the cluster, which one process after another fills. Only the
// test's goroutine may start or signal it.
type node struct {
	tn.Client
	name      string
	args, env []string
	log       *os.File
	// links carry all of its routes, whichever end made them.
	links []*link

	cmd    *exec.Cmd
	exited chan struct{}
}

type cluster struct {
	t     *testing.T
	nodes []*node
}

// startCluster returns once every node is ready.
//
// Each node reaches each other one through a link of its own. What a node advertises
// is a dead end, so that gossip cannot make a route around the links.
func startCluster(t *testing.T, flags ...string) *cluster {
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
		c.nodes = append(c.nodes, &node{Client: tn.Client{T: t, URL: "http://" + web[i]}, name: fmt.Sprint("n", i+1), env: env})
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
			"serve", "--name", n.name, "--data", t.TempDir(), "--listen", web[i], "--bus-listen", "127.0.0.1:0",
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
	n.note("start")
	cmd, exited := exec.Command(binary, n.args...), make(chan struct{})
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
	await(n.T, n.name+" is ready", func() bool {
		require.False(n.T, n.hasExited(), "%s has exited by itself", n.name)
		return n.attempt(attemptTimeout, request{method: http.MethodGet, path: "/readyz"}).Status == http.StatusOK
	})
}

func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(20 * time.Millisecond) {
		require.Less(t, time.Since(start), patience, "still waiting until %s", what)
	}
}

// request can be sent any number of times, to any node.
type request struct {
	method, path string
	body         any
	headers      []string
	stream       bool
}

func sessionPath(session, rest string) string { return "/api/v1/sessions/" + session + rest }

func chatRequest(session, key string, stream bool, message tn.Object) request {
	return request{
		method: http.MethodPost, path: "/v1/chat/completions", stream: stream,
		body:    tn.Object{"model": "test", "stream": stream, "messages": []tn.Object{message}},
		headers: []string{"X-Session-Key", session, "Idempotency-Key", key},
	}
}

func commitRequest(session, key string, messages ...tn.Object) request {
	return request{method: http.MethodPost, path: sessionPath(session, "/turns"), body: tn.Object{"advancementKey": key, "messages": messages}}
}

func readRequest(session, cursor string) request {
	return request{method: http.MethodGet, path: sessionPath(session, "/messages?format=openai&limit=5000&cursor="+cursor)}
}

// attempt sends a request once, from any goroutine. The status is 0 unless a whole
// response came in time.
func (n *node) attempt(timeout time.Duration, r request) tn.Response {
	ctx, cancel := context.WithTimeout(n.T.Context(), timeout)
	defer cancel()
	resp, err := n.Open(ctx, r.method, r.path, r.body, r.headers...)
	if err != nil {
		return tn.Response{Err: err}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	body := string(data)
	if err == nil && r.stream && resp.StatusCode == http.StatusOK && !strings.HasSuffix(body, "data: [DONE]\n\n") {
		err = fmt.Errorf("the stream ends with %q", body[max(0, len(body)-300):])
	}
	if err != nil {
		return tn.Response{Err: err}
	}
	return tn.Response{Status: resp.StatusCode, Header: resp.Header, Body: body}
}

// mayRetry is true of the outcomes after which a client should try another node.
func mayRetry(r tn.Response) bool {
	return r.Err != nil || r.Status == http.StatusServiceUnavailable || r.Status == http.StatusTooManyRequests
}

func describe(r tn.Response) string {
	if r.Err != nil {
		return r.Err.Error()
	}
	return fmt.Sprint(r.Status, " ", strings.TrimSpace(r.Body))
}

// insist repeats a request at this node until it succeeds.
func (n *node) insist(r request) (reply tn.Response) {
	n.T.Helper()
	await(n.T, n.name+" answers "+r.path, func() bool {
		reply = n.attempt(patience, r)
		return !mayRetry(reply)
	})
	require.Equal(n.T, http.StatusOK, reply.Status, reply.Body)
	return reply
}
