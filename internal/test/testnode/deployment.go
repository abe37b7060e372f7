package testnode

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
)

// These variables move every gateway that [Start] starts: into a cluster of three, or
// onto a process of its own of the nats-server at that path.
const (
	clusterVariable = "TURNPIPE_TEST_CLUSTER"
	serverVariable  = "TURNPIPE_TEST_NATS_SERVER"
)

// Alone reports whether [Start] gives a single node. Only then are the calls to built-in
// engines on the bus that others can reach.
func Alone() bool { return os.Getenv(clusterVariable) == "" && os.Getenv(serverVariable) == "" }

// StartCluster serves three nodes of one cluster, with one model behind them.
func StartCluster(t testing.TB, options Options) []*Gateway {
	t.Helper()
	model, addresses := testmodel.Start(t, options.Model), ClusterAddresses(t, 3)
	env := map[string]string{"PIPELINE_CLUSTER_SECRET": "the cluster's"}
	maps.Copy(env, options.Env)
	var nodes []*Gateway
	var starts []func() error
	for i, address := range addresses {
		own := options
		own.Env, own.Flags = env, slices.Concat(options.Flags, []string{
			fmt.Sprint("--name=n", i), "--cluster-listen=" + address, "--peers=" + strings.Join(addresses, ","),
		})
		g := newGateway(t, own, model)
		if i > 0 {
			g.log = nodes[0].log
		}
		nodes, starts = append(nodes, g), append(starts, g.starter())
	}
	var starting errgroup.Group
	for _, start := range starts {
		starting.Go(start)
	}
	require.NoError(t, starting.Wait())
	return nodes
}

// ClusterAddresses takes ports below the range that the system hands out, so that no
// other test's connection gets one while its node is stopped.
func ClusterAddresses(t testing.TB, wanted int) (addresses []string) {
	const first, count = 12_000, 16_000
	for tries := 0; len(addresses) < wanted; tries++ {
		require.Less(t, tries, count, "no port is free")
		port := first + (os.Getpid()*499+int(portsTaken.Add(1)))%count
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			addresses = append(addresses, listener.Addr().String())
			require.NoError(t, listener.Close())
		}
	}
	return addresses
}

var portsTaken atomic.Int64

// startServer runs a nats-server until the test ends, and returns the flags that use it.
func startServer(t testing.TB, path string) []string {
	dir := t.TempDir()
	config := filepath.Join(dir, "nats.conf")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		"listen: \"127.0.0.1:-1\"\nports_file_dir: %q\njetstream { store_dir: %[1]q, sync_interval: always }\n", dir), 0o600))
	server := exec.Command(path, "-c", config)
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	var url string
	(&Client{T: t}).Eventually("the server listens", func() bool {
		ports, _ := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%s_%d.ports", filepath.Base(path), server.Process.Pid)))
		url = gjson.GetBytes(ports, "nats.0").Str
		return url != ""
	})
	return []string{"--nats-url=" + url}
}
