package node_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/node"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// selfSigned writes a certificate for one host and its key into one file.
func selfSigned(t *testing.T, host string) (file string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{host}}
	if ip := net.ParseIP(host); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	file = filepath.Join(t.TempDir(), "both.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	require.NoError(t, os.WriteFile(file, text, 0o600))
	return file
}

func postTrusting(t *testing.T, ca, url, body string) (string, error) {
	text, err := os.ReadFile(ca)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	resp, err := client.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err = io.ReadAll(resp.Body)
	require.Equal(t, http.StatusOK, resp.StatusCode, string(text))
	return string(text), err
}

type blankMemory struct{}

func (blankMemory) Info() engine.Info { return engine.Info{ID: "blank", Name: "Blank"} }

func (blankMemory) Search(context.Context, engine.MemoryQuery) (engine.MemoryResult, error) {
	return engine.MemoryResult{}, nil
}

// TestTLSCommand is the command that the test below has its node run.
func TestTLSCommand(t *testing.T) {
	if os.Getenv("RUN_AS_COMMAND") != "" {
		require.NoError(t, enginebus.ServeMemory(t.Context(), blankMemory{}, enginebus.Config{}))
	}
}

func TestTLSServesClientsCommandsAndInstalledPlugins(t *testing.T) {
	t.Parallel()
	const chat = `{"model":"test","messages":[{"role":"user","content":"hi"}]}`
	web, bus, config := selfSigned(t, "127.0.0.1"), selfSigned(t, "localhost"), filepath.Join(t.TempDir(), "config")
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "plugins: {blank: {command: [%q, -test.run=TestTLSCommand], env: {RUN_AS_COMMAND: 1}}}", self), 0o600))
	g := tn.Start(t, tn.Options{Flags: []string{"--config", config, "--tls-cert", web, "--tls-key", web, "--bus-tls-cert", bus, "--bus-tls-key", bus}})
	require.True(t, strings.HasPrefix(g.URL, "https://"))
	_, err = postTrusting(t, web, g.URL+"/s/a/v1/chat/completions", chat)
	require.NoError(t, err)
	g.Eventually("the command serves", func() bool { return g.Node.Engines.Status("blank", "").Workers == 1 })

	installed, err := postTrusting(t, web, g.URL+"/api/v1/plugins", `{"id":"other"}`)
	require.NoError(t, err)
	url := gjson.Get(installed, "busUrl").Str
	assert.Regexp(t, "^tls://other:.+@localhost:", url)
	assert.Regexp(t, "^tls://", g.Node.BusURL())
	_, err = nats.Connect(strings.Replace(g.Node.BusURL(), "tls", "nats", 1))
	require.ErrorIs(t, err, nats.ErrTLS, "the bus has no plain connections")

	web, bus = selfSigned(t, "127.0.0.1"), selfSigned(t, "localhost")
	_, err = postTrusting(t, web, g.URL+"/s/a/v1/chat/completions", chat)
	require.ErrorContains(t, err, "certificate")
	needRestart, err := g.Node.Reload(t.Context(), g.Config("--tls-cert", web, "--tls-key", web, "--bus-tls-cert", bus, "--bus-tls-key", bus))
	require.NoError(t, err)
	assert.Empty(t, needRestart)
	_, err = postTrusting(t, web, g.URL+"/s/a/v1/chat/completions", chat)
	require.NoError(t, err)
	conn, err := nats.Connect(url, nats.RootCAs(bus))
	require.NoError(t, err)
	conn.Close()
}

func TestTLSRoutesTakeOnlyNodesWithTheSecretAndACertificate(t *testing.T) {
	t.Parallel()
	var addresses []string
	var reserved []net.Listener
	for range 5 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		addresses, reserved = append(addresses, listener.Addr().String()), append(reserved, listener)
	}
	ours := selfSigned(t, "127.0.0.1")
	// The node that it gives is nil if ctx ended before there was a quorum.
	start := func(ctx context.Context, i int, secret, cert string, log io.Writer) <-chan *node.Node {
		flags, started := node.Flags(), make(chan *node.Node, 1)
		require.NoError(t, flags.Parse([]string{
			"--listen=127.0.0.1:0", "--bus-listen=127.0.0.1:0", "--shutdown-timeout=100ms", "--sync=periodic", "--data", t.TempDir(),
			"--cluster-listen", addresses[i], "--peers", strings.Join(addresses[:3], ","),
			"--cluster-tls-cert", cert, "--cluster-tls-key", cert, "--cluster-tls-ca", ours,
		}))
		cfg, err := node.LoadConfig(flags, func(name string) string { return map[string]string{"PIPELINE_CLUSTER_SECRET": secret}[name] })
		require.NoError(t, err)
		require.NoError(t, reserved[i].Close())
		go func() {
			n, _ := node.Start(ctx, cfg, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})))
			started <- n
		}()
		return started
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var log, strangers tn.Buffer
	var clients []*tn.Client
	for _, started := range []<-chan *node.Node{start(ctx, 0, "sesame", ours, &log), start(ctx, 1, "sesame", ours, &log), start(ctx, 2, "sesame", ours, &log)} {
		n := <-started
		require.NotNil(t, n, log.String())
		t.Cleanup(func() { assert.NoError(t, n.Stop()) })
		clients = append(clients, &tn.Client{T: t, URL: n.URL})
	}
	clients[0].Session("a").Commit("k", tn.User("hi"), tn.Assistant("ho")).OK()
	assert.Equal(t, []string{"hi", "ho"}, clients[2].Session("a").Texts())

	trying, giveUp := context.WithCancel(ctx)
	defer giveUp()
	wrongSecret, wrongCert := start(trying, 3, "barley", ours, &strangers), start(trying, 4, "sesame", selfSigned(t, "127.0.0.1"), &strangers)
	for _, refusal := range []string{"authentication error", "TLS route handshake error.*certificate"} {
		clients[0].Eventually("the cluster logs: "+refusal, func() bool { return regexp.MustCompile(refusal).MatchString(log.String()) })
	}
	giveUp()
	assert.Nil(t, <-wrongSecret)
	assert.Nil(t, <-wrongCert)
	assert.NotRegexp(t, "sesame|barley", log.String()+strangers.String())
}
