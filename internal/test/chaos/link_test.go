package chaos

import (
	"context"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// link is a TCP proxy that can fall silent. Like a cut network, it then passes no
// data, connection or close in either direction, and delivers them late once mended.
type link struct {
	address string

	mu sync.Mutex
	// whole is closed unless the link is cut.
	whole chan struct{}
}

// startLink serves until the test ends. With no target, it hangs up on everyone.
func startLink(t *testing.T, target string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &link{address: listener.Addr().String(), whole: make(chan struct{})}
	l.mend()
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { l.carry(t.Context(), conn, target) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return l
}

// cut and mend must alternate.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.whole = make(chan struct{})
}

func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.whole)
}

func (l *link) awaitWhole(ctx context.Context) bool {
	l.mu.Lock()
	whole := l.whole
	l.mu.Unlock()
	select {
	case <-whole:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *link) carry(ctx context.Context, near net.Conn, target string) {
	defer near.Close()
	if target == "" || !l.awaitWhole(ctx) {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	hangUp := func() {
		near.Close()
		far.Close()
	}
	defer context.AfterFunc(ctx, hangUp)()
	pump := func(to, from net.Conn) {
		defer hangUp()
		for buffer := make([]byte, 32<<10); ; {
			n, readErr := from.Read(buffer)
			if !l.awaitWhole(ctx) {
				return
			}
			if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
				return
			}
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pump(near, far) })
	pump(far, near)
	back.Wait()
}

func TestACutLinkPassesNothingUntilItIsMended(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	l := startLink(t, listener.Addr().String())
	near, err := net.Dial("tcp", l.address)
	require.NoError(t, err)
	defer near.Close()
	far, err := listener.Accept()
	require.NoError(t, err)
	defer far.Close()

	receive := func(conn net.Conn, within time.Duration) error {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(within)))
		_, err := conn.Read(make([]byte, 1))
		return err
	}
	l.cut()
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		_, err := ends[0].Write([]byte{1})
		require.NoError(t, err)
		require.ErrorIs(t, receive(ends[1], 50*time.Millisecond), os.ErrDeadlineExceeded)
	}
	l.mend()
	require.NoError(t, receive(near, time.Minute))
	require.NoError(t, receive(far, time.Minute))

	l.cut()
	require.NoError(t, near.Close())
	require.ErrorIs(t, receive(far, 50*time.Millisecond), os.ErrDeadlineExceeded)
	l.mend()
	require.ErrorIs(t, receive(far, time.Minute), io.EOF)
}
