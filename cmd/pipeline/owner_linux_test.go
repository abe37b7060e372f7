package main

import (
	"bufio"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// user runs the program with a state folder of its own.
type user struct {
	t     *testing.T
	state string
	attr  *syscall.SysProcAttr
}

func newUser(t *testing.T, uid uint32) user {
	state, err := os.MkdirTemp("", "user") // others cannot enter the test's own
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(state) })
	if os.Geteuid() != 0 || os.Chown(state, int(uid), int(uid)) != nil {
		t.Skip("only root can run a process as another user")
	}
	return user{t, state, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}}
}

// unnamedUser runs each process in a user namespace that maps nobody, where all users look alike.
func unnamedUser(t *testing.T) user {
	u := user{t, t.TempDir(), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}}
	if err := u.command("version").Run(); err != nil {
		t.Skipf("this machine allows no user namespaces: %v", err)
	}
	return u
}

func (u user) data() string { return filepath.Join(u.state, "turnpipe") }

func (u user) command(args ...string) *exec.Cmd {
	cmd := program(u.t, args...)
	cmd.Path, cmd.Dir, cmd.SysProcAttr = "/proc/self/exe", u.state, u.attr // the test binary's folder is closed to others
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+u.state)
	return cmd
}

func (u user) serve(flags ...string) *process {
	p := start(u.t, u.command(append([]string{"serve"}, flags...)...))
	urls := p.await(`(?s)listening on (\S+)\n.*?bus +(\S+)\n`, 1)
	p.URL, p.bus = urls[1], urls[2]
	return p
}

func (u user) ok(args ...string) string {
	u.t.Helper()
	stdout, stderr, code := finish(u.command(args...), "")
	require.Zero(u.t, code, stdout+stderr)
	return stdout
}

func (u user) worker(id, busURL string) *process {
	cmd := u.command("worker", "recall", "--id", id)
	cmd.Env = append(cmd.Env, "PIPELINE_BUS_URL="+busURL)
	return start(u.t, cmd)
}

func TestWithNoTokenOnlyTheGatewaysOwnUserGetsIn(t *testing.T) {
	t.Parallel()
	const nobody = 65534 // which is also how Linux reports a user that it cannot name
	own, other := newUser(t, nobody), newUser(t, 54321)
	p := own.serve()
	assert.Equal(t, p.URL+"/", p.await(`inspector is at (\S+)\n`, 1)[1])

	// With the tokens out of its sight, the owner's clients are like curl.
	bare := user{t, "/", own.attr}
	bare.ok("chat", "--server", p.URL, "--session", "diary", "a private thought")
	assert.Contains(t, bare.ok("sessions", "show", "diary", "--server", p.URL), "a private thought")
	bare.worker("mine", p.bus).await("serving", 1)

	cmd := other.command("sessions", "show", "diary", "--server", p.URL)
	cmd.Env = append(cmd.Env, "PIPELINE_DATA="+own.data())
	stdout, stderr, code := finish(cmd, "")
	assert.Equal(t, 1, code)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "another user's (uid 54321). To share it, start it with PIPELINE_TOKEN")
	other.worker("theirs", p.bus).await("the bus refused this worker", 1)
	p.await(`the bus refused a connection.*uid 54321`, 1)

	t.Run("a plugin that the owner has installed may be another user's", func(*testing.T) {
		installed := own.ok("plugins", "install", "guest", "--server", p.URL)
		other.worker("guest", strings.TrimSpace(strings.TrimPrefix(installed, "PIPELINE_BUS_URL="))).await("serving", 1)
	})
	t.Run("root gets in only by reading the data folder", func(t *testing.T) {
		for _, path := range []string{"/api/v1/sessions", "/api/v1/sessions/diary/messages", "/api/v1/admin/backup", "/v1/models", "/metrics"} {
			p.Do(http.MethodGet, path, nil, "Authorization", "Bearer unused").Refused(http.StatusUnauthorized, "another user's (uid 0)")
		}
		assert.JSONEq(t, `{"status":"ok"}`, p.Do(http.MethodGet, "/healthz", nil).OK().Body)
		assert.JSONEq(t, `{"status":"ready"}`, p.Do(http.MethodGet, "/readyz", nil).OK().Body)
		_, err := nats.Connect(p.bus)
		require.ErrorIs(t, err, nats.ErrAuthorization)
		assert.Contains(t, user{t, own.state, nil}.ok("sessions", "list", "--server", p.URL), "diary")
	})
}

func TestARunsBaseURLIsOfNoUseToAnotherUser(t *testing.T) {
	t.Parallel()
	other := newUser(t, 54321)
	for _, env := range [][]string{nil, {"PIPELINE_TOKEN=sesame"}} {
		r := newRuns(t).start(env)
		r.ask("Hello", "key").OK()
		_, stderr, _ := finish(other.command("chat", "--server", r.openAI.URL, "Hello"), "")
		assert.Contains(t, stderr, "only for the user who started that `pipeline run`")
		r.end()
	}
}

func TestWhereTheSystemNamesNoUserTheTokenInTheDataFolderIsTheWayIn(t *testing.T) {
	t.Parallel()
	own := unnamedUser(t)
	model := testmodel.Start(t, testmodel.Config{})
	p := own.serve("--upstream", model.URL, "--upstream-client-key")
	token := p.await(`inspector is at \S+/#token=(\w+)\n`, 1)[1]
	p.await(`curl \S+ -H 'Authorization: Bearer `+token+`'`, 1)
	p.Do(http.MethodGet, "/api/v1/sessions", nil).Refused(http.StatusUnauthorized, "does not say which user", "tokens/http.json")
	p.Do(http.MethodGet, "/api/v1/sessions", nil, "X-Api-Key", token).OK()
	for _, options := range [][]nats.Option{nil, {nats.Token(token)}} {
		_, err := nats.Connect(p.bus, options...)
		require.ErrorIs(t, err, nats.ErrAuthorization, "each listener has its own token")
	}

	byName := strings.NewReplacer("127.0.0.1", "localhost")
	own.ok("chat", "--server", p.URL, "--session", "diary", "--model", "test", "Hello")
	assert.Empty(t, model.Calls()[0].Header.Get("Authorization"), "the token is no client's key for the model")
	assert.Contains(t, own.ok("sessions", "list", "--server", byName.Replace(p.URL)), "diary")
	_, stderr, code := finish(own.command("run", "--", "true"), "")
	assert.Zero(t, code, stderr)
	assert.Contains(t, stderr, "#token="+token)

	worker := own.worker("mine", byName.Replace(p.bus))
	worker.await("serving", 1)
	p.stop(syscall.SIGKILL)
	p = own.serve("--listen", strings.TrimPrefix(p.URL, "http://"), "--bus-listen", strings.TrimPrefix(p.bus, "nats://"))
	worker.await("serving", 2)
	p.Do(http.MethodGet, "/api/v1/sessions", nil, "X-Api-Key", token).Refused(http.StatusUnauthorized)

	p.stop(syscall.SIGTERM)
	left, err := os.ReadDir(filepath.Join(own.data(), "tokens"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestTheOwnersTokenGoesToNoOtherServer(t *testing.T) {
	t.Parallel()
	own := user{t, t.TempDir(), nil}
	listen := func(address string) net.Listener {
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		return listener
	}
	assertGetsNoToken := func(httpAddress, busAddress string) {
		offered := make(chan string, 1)
		web := &httptest.Server{Listener: listen(httpAddress), Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			offered <- r.Header.Get("Authorization")
		})}}
		web.Start()
		defer web.Close()
		finish(own.command("status", "--server", web.URL), "")
		assert.Empty(t, <-offered)

		bus := listen(busAddress)
		defer bus.Close()
		defer own.worker("mine", bus.Addr().String()).stop(syscall.SIGKILL)
		conn, err := bus.Accept()
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Write([]byte(`INFO {"auth_required":true,"headers":true}` + "\r\n"))
		require.NoError(t, err)
		hello, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		assert.Contains(t, hello, "CONNECT")
		assert.NotContains(t, hello, "auth_token")
	}
	p := own.serve()
	assertGetsNoToken("127.0.0.1:0", "127.0.0.1:0")
	p.stop(syscall.SIGKILL)
	require.FileExists(t, filepath.Join(own.data(), "tokens", "http.json"))
	assertGetsNoToken(strings.TrimPrefix(p.URL, "http://"), strings.TrimPrefix(p.bus, "nats://"))
}

func TestOtherUsersCanOpenNothingInTheDataFolder(t *testing.T) {
	t.Parallel()
	own := user{t, t.TempDir(), nil}
	p := own.serve()
	p.Session("diary").Chat(tn.User("Hello")).OK()
	walk := func(visit func(path string, mode fs.FileMode)) {
		require.NoError(t, filepath.Walk(own.data(), func(path string, info fs.FileInfo, err error) error {
			if err == nil { // the gateway's temporary files come and go
				visit(path, info.Mode())
			}
			return nil
		}))
	}
	walk(func(path string, mode fs.FileMode) { assert.Zero(t, mode&0o077, path) })

	p.stop(syscall.SIGKILL)
	walk(func(path string, mode fs.FileMode) { require.NoError(t, os.Chmod(path, mode|0o055)) }) // as a careless copy does
	own.serve()
	walk(func(path string, mode fs.FileMode) {
		if mode.IsDir() && filepath.Dir(path) == own.data() {
			assert.Zero(t, mode&0o077, path)
		}
	})
}
