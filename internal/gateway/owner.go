package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/turnpipe/turnpipe/internal/owner"
)

// CodeNotOwner is the code with which a gateway that has no token configured refuses another user.
const CodeNotOwner = "not_owner"

// connection is what is known of the one that a request came on.
type connection struct {
	// user is looked up once, when a request first needs it.
	user func() (uid int, err error)
	// ownerToken is the listener's, and is nil if it began with tokens configured.
	ownerToken *owner.Token
}

type connectionKey struct{}

// ConnContext returns the [http.Server.ConnContext] of a listener, without which nobody is the owner.
func ConnContext(ownerToken *owner.Token) func(context.Context, net.Conn) context.Context {
	return func(ctx context.Context, conn net.Conn) context.Context {
		user := sync.OnceValues(func() (int, error) { return owner.PeerUser(conn.LocalAddr(), conn.RemoteAddr()) })
		return context.WithValue(ctx, connectionKey{}, connection{user, ownerToken})
	}
}

func connectionOf(r *http.Request) connection {
	if conn, ok := r.Context().Value(connectionKey{}).(connection); ok {
		return conn
	}
	return connection{user: func() (int, error) { return 0, owner.ErrUnknownUser }}
}

// isFromOwner makes no exception for root, whose connections are often a proxy's for someone
// else. Root can read the owner's token.
func isFromOwner(r *http.Request) bool {
	for _, token := range offeredTokens(r) {
		if connectionOf(r).ownerToken.Matches(token) {
			return true
		}
	}
	uid, err := connectionOf(r).user()
	return err == nil && uid == os.Geteuid()
}

func notOwner(r *http.Request) error {
	uid, err := connectionOf(r).user()
	if err == nil {
		err = fmt.Errorf("this connection is another user's (uid %d)", uid)
	}
	return refuse(http.StatusUnauthorized, CodeNotOwner, "Authorization",
		"with no token configured, the gateway admits only the user who runs it, and %v. To share it, start it with PIPELINE_TOKEN. "+
			"If it is yours, set PIPELINE_DATA to its data folder, or send the token in %s there as the API key", err, owner.HTTP.Path(""))
}

// anyUser is the user of a run whose opener the system did not name.
const anyUser = -1

// userOfRun returns the user whom a run that r opens is kept to. Its id alone would not
// do, since other users can read that in a command's arguments.
func userOfRun(r *http.Request) (uid int, err error) {
	uid, err = connectionOf(r).user()
	if errors.Is(err, owner.ErrUnknownUser) {
		return anyUser, nil
	}
	return uid, err
}

func (r *run) checkUser(request *http.Request) error {
	if uid, err := connectionOf(request).user(); r.user != anyUser && (err != nil || uid != r.user) {
		return refuse(http.StatusForbidden, CodeNotOwner, "", "a run's base URL is only for the user who started that `pipeline run`")
	}
	return nil
}
