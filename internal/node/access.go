package node

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/owner"
	"github.com/turnpipe/turnpipe/internal/registry"
)

// authTimeout is how long a worker that connects during the node's start waits to be judged.
const authTimeout = 10 * time.Second

// access decides what each connection to the embedded NATS may reach.
type access struct {
	server *embedded
	// secret is the password of this process's own connections, and the source of its
	// commands'.
	secret string
	// token is the gateway's, and is empty while its own user needs none.
	token atomic.Value
	// plugins, ownerToken and logger are set before known is closed.
	plugins    *registry.Registry
	ownerToken *owner.Token
	logger     *slog.Logger
	known      chan struct{}
	// refusals keeps another user from filling the log.
	refusals rate.Sometimes
}

func newAccess(token string) *access {
	a := &access{secret: rand.Text(), known: make(chan struct{}), refusals: rate.Sometimes{Interval: time.Minute}}
	a.token.Store(token)
	return a
}

// shut leaves a bus that was open to its owner to the plugins that have credentials.
func (a *access) shut() {
	if a.token.CompareAndSwap("", rand.Text()) {
		a.disconnectIf(func(*server.ConnInfo) bool { return true })
	}
}

func (a *access) open(plugins *registry.Registry) {
	a.plugins = plugins
	close(a.known)
}

// commandSecret is the password of a plugin that this process runs as a command.
func (a *access) commandSecret(id string) string {
	mac := hmac.New(sha256.New, []byte(a.secret))
	mac.Write([]byte(id))
	return hex.EncodeToString(mac.Sum(nil))
}

// Check implements [server.Authentication].
func (a *access) Check(client server.ClientAuthentication) bool {
	opts := client.GetOpts()
	user, accountName := &server.User{Username: opts.Username}, opts.Username
	if !equal(opts.Password, a.secret) {
		// A worker that is refused twice gives up, so none is refused for being early.
		select {
		case <-a.known:
		case <-time.After(authTimeout):
			return false
		}
		if user.Permissions, accountName = a.permissions(client), busAccount; user.Permissions == nil {
			return false
		}
	}
	var err error
	if user.Account, err = a.server.current().LookupAccount(accountName); err == nil {
		client.RegisterUser(user)
	}
	return err == nil
}

// permissions returns nil for a client that is refused.
func (a *access) permissions(client server.ClientAuthentication) *server.Permissions {
	opts := client.GetOpts()
	id, token := opts.Username, a.token.Load().(string)
	switch {
	case id != "" && (a.plugins.Authenticate(id, opts.Password) || equal(opts.Password, a.commandSecret(id))):
		publish, subscribe := protocol.Permissions(id)
		return &server.Permissions{Publish: &server.SubjectPermission{Allow: publish}, Subscribe: &server.SubjectPermission{Allow: subscribe}}
	case token == "" && (opts.Password != "" || !a.isOwner(client)), token != "" && !equal(cmp.Or(opts.Token, opts.Password), token):
		return nil
	}
	// This client could use the whole HTTP API, so all that it is kept from is taking
	// an id that belongs to another plugin.
	denied := &server.SubjectPermission{}
	for _, owned := range a.plugins.Owned() {
		publish, _ := protocol.Permissions(owned)
		denied.Deny = append(denied.Deny, publish...)
	}
	return &server.Permissions{Publish: denied}
}

// disconnect makes a plugin's workers connect again, under the rules as they now are.
func (a *access) disconnect(id string) {
	a.disconnectIf(func(c *server.ConnInfo) bool {
		// A worker without credentials need not name its connection, but it listens for its cancellations.
		return c.AuthorizedUser == id || c.Name == id || slices.Contains(c.Subs, protocol.CancelSubject(id))
	})
}

// disconnectIf spares this process's own connections.
func (a *access) disconnectIf(matches func(*server.ConnInfo) bool) {
	const all = 1 << 20
	list, err := a.server.current().Connz(&server.ConnzOptions{Account: busAccount, Username: true, Subscriptions: true, Limit: all})
	if err != nil {
		return // the options are fixed, and valid
	}
	for _, c := range list.Conns {
		if c.IP != "" && matches(c) {
			_ = a.server.current().DisconnectClientByID(c.Cid) // it may have gone by itself
		}
	}
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
