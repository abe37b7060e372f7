// Package testnats gives a test a real NATS server with JetStream.
package testnats

import (
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// Connect starts a server in this process and returns a connection to it. The
// server opens no port, and ends with the test.
func Connect(t testing.TB) *nats.Conn {
	t.Helper()
	return Dial(t, "", nats.InProcessServer(start(t, &server.Options{DontListen: true})))
}

// Dial returns a connection that reconnects eagerly, and ends with the test.
func Dial(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(url, append(options, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// User is a login. With no subjects it may use all.
type User struct {
	Name, Password     string
	Publish, Subscribe []string
}

// Server is a NATS server on a free loopback port. Its clients come through a
// [Link], which keeps the port while the server restarts.
type Server struct {
	*Link
	t       testing.TB
	users   []User
	running *server.Server
}

// Listen starts a server that ends with the test. With no users it admits anyone.
func Listen(t testing.TB, users ...User) *Server {
	t.Helper()
	s := &Server{Link: NewLink(t, nil), t: t, users: users}
	s.Restart()
	return s
}

// Restart replaces the server with one that has stored nothing.
func (s *Server) Restart() {
	s.t.Helper()
	options := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT}
	for _, u := range s.users {
		user := &server.User{Username: u.Name, Password: u.Password}
		if u.Publish != nil || u.Subscribe != nil {
			user.Permissions = &server.Permissions{
				Publish:   &server.SubjectPermission{Allow: u.Publish},
				Subscribe: &server.SubjectPermission{Allow: u.Subscribe},
			}
		}
		options.Users = append(options.Users, user)
	}
	s.Cut()
	if s.running != nil {
		s.running.Shutdown()
	}
	s.running = start(s.t, options)
	s.aim(s.running.Addr())
	s.Mend()
}

// Addr is the address that clients dial.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

func start(t testing.TB, options *server.Options) *server.Server {
	t.Helper()
	options.JetStream, options.StoreDir, options.NoLog, options.NoSigs = true, t.TempDir(), true, true
	srv, err := server.NewServer(options)
	require.NoError(t, err)
	srv.Start()
	t.Cleanup(func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	})
	require.True(t, srv.ReadyForConnections(30*time.Second), "the NATS server did not start")
	return srv
}

// Folder is where the server keeps its streams.
func (s *Server) Folder() string { return s.running.StoreDir() }
