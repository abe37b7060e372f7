package testnats

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Link is a stretch of network that a test can break: a TCP relay on loopback.
type Link struct {
	listener net.Listener
	// flow is held while the link is frozen.
	flow sync.RWMutex

	mu     sync.Mutex
	target net.Addr
	// up ends when the link is cut, and takes its connections with it.
	up  context.Context
	cut context.CancelFunc
}

// NewLink returns a link to target that ends with the test.
func NewLink(t testing.TB, target net.Addr) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &Link{listener: listener, target: target}
	l.Mend()
	t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(client)
		}
	}()
	return l
}

// URL is for a NATS client.
func (l *Link) URL() string { return "nats://" + l.listener.Addr().String() }

// Cut drops the link's connections, and new ones until [Link.Mend].
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
}

// Mend lets connections through again.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up == nil || l.up.Err() != nil {
		l.up, l.cut = context.WithCancel(context.Background())
	}
}

// Freeze holds back all traffic while the connections stay open.
func (l *Link) Freeze() (thaw func()) {
	l.flow.Lock()
	return sync.OnceFunc(l.flow.Unlock)
}

func (l *Link) aim(target net.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.target = target
}

func (l *Link) relay(client net.Conn) {
	defer client.Close()
	l.mu.Lock()
	up, target := l.up, l.target
	l.mu.Unlock()
	if target == nil {
		return
	}
	server, err := new(net.Dialer).DialContext(up, "tcp", target.String())
	if err != nil {
		return
	}
	defer server.Close()
	open, hangUp := context.WithCancel(up)
	defer hangUp()
	go l.copy(open, server, client, hangUp)
	go l.copy(open, client, server, hangUp)
	<-open.Done()
}

func (l *Link) copy(open context.Context, to, from net.Conn, hangUp func()) {
	defer hangUp()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		l.flow.RLock()
		if err == nil && open.Err() == nil {
			_, err = to.Write(buffer[:n])
		}
		l.flow.RUnlock()
		if err != nil {
			return
		}
	}
}
