package owner

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
)

// ErrUnknownUser means that the system does not say whose a connection is.
var ErrUnknownUser = errors.New("the system does not say which user is connecting")

// PeerUser returns the id of the user who holds the other end of a TCP connection on this machine.
func PeerUser(local, remote net.Addr) (uid int, err error) {
	if !namesUsers() {
		return 0, ErrUnknownUser
	}
	return userOfSocket(addressOf(remote), addressOf(local))
}

// namesUsers tries the system on a connection of this process's own, since a sandbox may
// lack the facility, or hide the user.
var namesUsers = sync.OnceValue(func() bool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return false
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return false
	}
	defer conn.Close()
	uid, err := userOfSocket(addressOf(conn.LocalAddr()), addressOf(conn.RemoteAddr()))
	return err == nil && uid == os.Geteuid()
})

// addressOf gives an IPv4 address in its own form, also for an IPv6 socket. Anything but TCP
// gives the zero value, which no socket has.
func addressOf(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	address := tcp.AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}
