// Package testnode starts real gateways for tests, and is a client of them.
package testnode

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
)

// Options shape a [Gateway]. The zero value gives the defaults.
type Options struct {
	Model testmodel.Config
	// Flags are those of pipeline serve, and Env its variables.
	Flags []string
	Env   map[string]string
	// Engines and Builtins are built in beside legacy.
	Engines  []engine.Engine
	Builtins []registry.Builtin
}

// Gateway is a node in the test's process, with a strict model behind it.
type Gateway struct {
	Client
	Node  *node.Node
	Model *testmodel.Model
	// Data is the data folder.
	Data string

	options Options
	// log is shared by the nodes of a cluster.
	log *Buffer
}

// Start serves a gateway on loopback until the test ends.
func Start(t testing.TB, options Options) *Gateway {
	t.Helper()
	if os.Getenv(clusterVariable) != "" {
		return StartCluster(t, options)[0]
	}
	if path := os.Getenv(serverVariable); path != "" {
		options.Flags = slices.Concat(options.Flags, startServer(t, path))
	}
	return StartAlone(t, options)
}

// StartAlone is like [Start], but stays a single node whatever deployment the tests run on.
func StartAlone(t testing.TB, options Options) *Gateway {
	t.Helper()
	g := newGateway(t, options, testmodel.Start(t, options.Model))
	g.Restart()
	return g
}

func newGateway(t testing.TB, options Options, model *testmodel.Model) *Gateway {
	g := &Gateway{Client: Client{T: t}, Data: t.TempDir(), Model: model, options: options, log: &Buffer{}}
	t.Cleanup(func() {
		if g.Stop(); t.Failed() {
			t.Logf("the gateway's log:\n%s", g.Log())
		}
	})
	return g
}

// Restart stops the node if it is running, and starts another on the same data
// folder. Flags are added to the first start's.
func (g *Gateway) Restart(flags ...string) {
	g.T.Helper()
	g.Stop()
	require.NoError(g.T, g.starter(flags...)())
}

// starter returns what starts the node, which any goroutine may call.
func (g *Gateway) starter(flags ...string) func() error {
	builtins := slices.Clone(g.options.Builtins)
	for _, e := range g.options.Engines {
		builtins = append(builtins, registry.Builtin{ID: e.Info().ID, Engine: func() (engine.Engine, error) { return e, nil }})
	}
	cfg := g.Config(flags...)
	return func() (err error) {
		ctx, cancel := context.WithTimeout(g.T.Context(), patience)
		defer cancel()
		if g.Node, err = node.Start(ctx, cfg, slog.New(slog.NewTextHandler(g.log, nil)), builtins...); err == nil {
			g.URL, g.Token = g.Node.URL, cfg.Token
		}
		return err
	}
}

// Config returns the first start's configuration, with flags added.
func (g *Gateway) Config(flags ...string) node.Config {
	g.T.Helper()
	set := node.Flags()
	defaults := []string{"--listen=127.0.0.1:0", "--bus-listen=127.0.0.1:0", "--shutdown-timeout=100ms", "--data", g.Data, "--upstream", g.Model.URL}
	require.NoError(g.T, set.Parse(slices.Concat(defaults, g.options.Flags, flags)))
	cfg, err := node.LoadConfig(set, func(name string) string { return g.options.Env[name] })
	require.NoError(g.T, err)
	return cfg
}

// Stop stops the node, if it is running.
func (g *Gateway) Stop() {
	if g.Node != nil {
		require.NoError(g.T, g.Node.Stop())
		g.Node = nil
	}
}

// Log returns what the nodes have logged.
func (g *Gateway) Log() string { return g.log.String() }

// Buffer is a buffer that can be read while another goroutine writes it.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
