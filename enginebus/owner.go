package enginebus

import (
	"net"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/internal/owner"
)

// asOwner has a worker with no credentials offer the token in the data folder, to that folder's
// gateway alone. It must be the last option, so that it sees what the others have set.
func asOwner(url string) nats.Option {
	return func(o *nats.Options) error {
		hasCredentials := strings.Contains(url, "@") || o.User != "" || o.Token != "" || o.TokenHandler != nil
		if hasCredentials || o.Dialer != nil || o.CustomDialer != nil {
			return nil
		}
		var found atomic.Pointer[owner.Token]
		beforeDial := func(_, address string, _ syscall.RawConn) error {
			found.Store(owner.Find("", owner.Bus, address))
			return nil
		}
		o.Dialer = &net.Dialer{Timeout: o.Timeout, Control: beforeDial} // only Dialer can see the address and keep the client's timeouts
		o.TokenHandler = func() string {
			if token := found.Load(); token != nil {
				return token.Secret
			}
			return ""
		}
		return nil
	}
}
