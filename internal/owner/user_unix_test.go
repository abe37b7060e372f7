//go:build linux || darwin

package owner

import (
	"net"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func listen(t *testing.T, address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Skipf("this machine lacks the address: %v", err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// connect returns a client's end of a new connection, and what looks up its user from the other end.
func connect(t *testing.T, listener net.Listener) (*net.TCPConn, func() (int, error)) {
	client, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client.(*net.TCPConn), accept(t, listener)
}

func accept(t *testing.T, listener net.Listener) func() (int, error) {
	conn, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return func() (int, error) { return PeerUser(conn.LocalAddr(), conn.RemoteAddr()) }
}

func assertIsUs(t *testing.T, lookUp func() (int, error)) {
	t.Helper()
	uid, err := lookUp()
	require.NoError(t, err)
	assert.Equal(t, os.Geteuid(), uid)
}

func TestTheSystemNamesTheUserOfAConnection(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "127.0.0.2:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			client, lookUp := connect(t, listen(t, address))
			assertIsUs(t, lookUp)
			require.NoError(t, client.CloseWrite())
			assertIsUs(t, lookUp)
		})
	}
	t.Run("an IPv6 socket with a mapped address, as Java's are", func(t *testing.T) {
		listener := listen(t, "127.0.0.1:0")
		fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM, 0)
		if err != nil {
			t.Skipf("this machine has no IPv6: %v", err)
		}
		defer unix.Close(fd)
		address := addressOf(listener.Addr())
		require.NoError(t, unix.Connect(fd, &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}))
		assertIsUs(t, accept(t, listener))
	})
}

func TestAConnectionThatHasEndedIsNobodys(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux forgets the user of a closed socket")
	}
	listener := listen(t, "127.0.0.1:0")
	closed, lookUp := connect(t, listener)
	require.NoError(t, closed.Close())
	_, err := lookUp()
	require.ErrorIs(t, err, ErrUnknownUser)

	reset, lookUp := connect(t, listener)
	require.NoError(t, reset.SetLinger(0))
	require.NoError(t, reset.Close())
	_, err = lookUp()
	require.ErrorIs(t, err, ErrUnknownUser)

	listen(t, reset.LocalAddr().String())
	_, err = lookUp()
	require.ErrorIs(t, err, ErrUnknownUser, "a listener that has taken the client's port is not the client")

	_, err = PeerUser(listener.Addr(), nil)
	require.ErrorIs(t, err, ErrUnknownUser)
}
