// Package testnode starts real gateways for tests, and is a client of them.
package testnode

import (
	"bytes"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/testmodel"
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
	log     Buffer
}

// Start serves a gateway on loopback until the test ends.
func Start(t testing.TB, options Options) *Gateway {
	t.Helper()
	g := &Gateway{Client: Client{T: t}, Data: t.TempDir(), Model: testmodel.Start(t, options.Model), options: options}
	t.Cleanup(func() {
		if g.Stop(); t.Failed() {
			t.Logf("the gateway's log:\n%s", g.Log())
		}
	})
	g.Restart()
	return g
}

// Restart stops the node if it is running, and starts another on the same data
// folder. Flags are added to the first start's.
func (g *Gateway) Restart(flags ...string) {
	g.T.Helper()
	g.Stop()
	builtins := slices.Clone(g.options.Builtins)
	for _, e := range g.options.Engines {
		builtins = append(builtins, registry.Builtin{ID: e.Info().ID, Engine: func() (engine.Engine, error) { return e, nil }})
	}
	cfg := g.Config(flags...)
	var err error
	g.Node, err = node.Start(g.T.Context(), cfg, slog.New(slog.NewTextHandler(&g.log, nil)), builtins...)
	require.NoError(g.T, err)
	g.URL, g.Token = g.Node.URL, cfg.Token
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
