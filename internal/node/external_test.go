package node_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// externalNATS is a server that takes only TLS, on its monitoring port too.
type externalNATS struct {
	server               *server.Server
	address, monitor, ca string
}

func startExternal(t *testing.T, sync, users string) externalNATS {
	cert, opts := selfSigned(t, "127.0.0.1"), &server.Options{NoSigs: true, NoLog: true}
	require.NoError(t, opts.ProcessConfigString(fmt.Sprintf(`
		listen: "127.0.0.1:-1"
		https: "127.0.0.1:-1"
		tls { cert_file: %q, key_file: %[1]q }
		jetstream { store_dir: %q, sync_interval: %q }
		%s`, cert, t.TempDir(), sync, users)))
	s, err := server.NewServer(opts)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	require.True(t, s.ReadyForConnections(time.Minute))
	return externalNATS{s, s.Addr().String(), "https://" + s.MonitorAddr().String(), cert}
}

// serve starts a gateway on the server, and has it store a turn.
func (e externalNATS) serve(t *testing.T, userinfo string, flags ...string) *tn.Gateway {
	if !tn.Alone() {
		t.Skip("the gateway has been given another NATS")
	}
	flags = append(flags, "--nats-url=tls://"+userinfo+e.address, "--nats-tls-ca", e.ca, "--nats-monitor-url", e.monitor)
	g := tn.Start(t, tn.Options{Flags: flags})
	g.Session("a").Say("hi")
	require.Len(t, g.Session("a").Texts(), 2)
	return g
}

func newKey(t *testing.T, create func() (nkeys.KeyPair, error)) (pair nkeys.KeyPair, public string, seed []byte) {
	pair, err := create()
	require.NoError(t, err)
	public, err = pair.PublicKey()
	require.NoError(t, err)
	seed, err = pair.Seed()
	require.NoError(t, err)
	return pair, public, seed
}

func secretFile(t *testing.T, text []byte) string {
	file := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	return file
}

func TestAnExternalNATSTakesAPasswordAndAnNKeyAndIsCaughtNotSyncing(t *testing.T) {
	t.Parallel()
	_, public, seed := newKey(t, nkeys.CreateUser)
	e := startExternal(t, "2m", fmt.Sprintf(`accounts {
		log { jetstream: enabled, users: [{user: gateway, password: "open/sesame"}] }
		bus { jetstream: enabled, users: [{nkey: %s}] }
	}`, public))
	g := e.serve(t, "gateway:open%2Fsesame@", "--nats-bus-url=tls://"+e.address, "--nats-bus-creds", secretFile(t, seed))
	assert.Contains(t, g.Node.SyncWarning(t.Context()), "does not sync each write")
	assert.NotContains(t, g.Log(), "sesame")
	longest := strings.Repeat("a", 64)
	g.Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": longest}).Refused(http.StatusConflict, protocol.CancelSubject(longest))

	for want, flag := range map[string]string{
		"Authorization Violation": "--nats-url=tls://gateway:sesame@" + e.address,
		"unknown authority":       "--nats-tls-ca=" + selfSigned(t, "127.0.0.1"),
		"nor its NKey seed":       "--nats-creds=" + secretFile(t, []byte("sesame")),
	} {
		_, err := node.Start(t.Context(), g.Config(flag, "--data", t.TempDir()), slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "sesame")
	}
}

func TestAnExternalNATSTakesACredentialsFileAndIsSeenToSync(t *testing.T) {
	t.Parallel()
	operator, operatorID, _ := newKey(t, nkeys.CreateOperator)
	account, accountID, _ := newKey(t, nkeys.CreateAccount)
	_, systemID, _ := newKey(t, nkeys.CreateAccount)
	_, userID, seed := newKey(t, nkeys.CreateUser)
	sign := func(claims jwt.Claims, issuer nkeys.KeyPair) string {
		token, err := claims.Encode(issuer)
		require.NoError(t, err)
		return token
	}
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.MemoryStorage, claims.Limits.DiskStorage = jwt.NoLimit, jwt.NoLimit
	e := startExternal(t, "always", fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(claims, operator)))
	creds, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	require.NoError(t, err)
	g := e.serve(t, "", "--nats-creds", secretFile(t, creds))
	assert.Empty(t, g.Node.SyncWarning(t.Context()))
	g.Restart("--nats-monitor-url=")
	assert.Contains(t, g.Node.SyncWarning(t.Context()), "cannot tell")

	e.server.Shutdown()
	doctor := func() tn.Response { return g.Do(http.MethodGet, "/api/v1/admin/doctor", nil).OK() }
	g.Eventually("the doctor misses the server", func() bool { return !doctor().Get("status.quorum").Bool() })
	assert.Contains(t, doctor().Get(`findings.#(kind=="quorum").problem`).Str, "no connection to NATS")
}

func TestAMalformedNATSURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, password := range []string{"sesame%zz", "sesame/x", "1/sesame", "1#sesame", "1?sesame", "sesame,x", "sesame x"} {
		flags := node.Flags()
		require.NoError(t, flags.Set("nats-url", "tls://user:"+password+"@127.0.0.1:1"))
		_, err := node.LoadConfig(flags, func(string) string { return "" })
		require.ErrorContains(t, err, "percent-encode", password)
		assert.NotContains(t, err.Error(), "sesame")
	}
}

func TestMoreReplicasThanAnExternalNATSCanKeepAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	cfg := g.Config("--data", t.TempDir(), "--nats-replicas=3", "--nats-url=nats://"+testnats.Listen(t).Addr().String())
	_, err := node.Start(t.Context(), cfg, slog.New(slog.DiscardHandler))
	assert.ErrorContains(t, err, "replicas > 1 not supported")
}
