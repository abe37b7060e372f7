package node

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnpipe/turnpipe/internal/owner"
)

// privateFolders are those that the gateway makes in the data folder. That may be a
// folder with other uses, so its own mode is its user's to choose.
var privateFolders = []string{"jetstream", "projections", "private", "damaged", "run", owner.TokensFolder}

// closeFolders shuts other users out of folders that a copy or a restore has left open to them.
func (n *Node) closeFolders() {
	for _, name := range privateFolders {
		if err := os.Chmod(filepath.Join(n.cfg.Data, name), 0o700); err != nil && !errors.Is(err, fs.ErrNotExist) {
			n.logger.Warn("other users may be able to read the data folder", "error", err)
		}
	}
}

// issueOwnerToken puts a token for a listener into the data folder, until it is withdrawn.
// The token is nil if others are configured.
func (n *Node) issueOwnerToken(listener owner.Listener, address net.Addr) (token *owner.Token, withdraw func() error) {
	path := listener.Path(n.cfg.Data)
	if len(n.cfg.allTokens()) == 0 {
		token = owner.NewToken(address)
		if err := token.Write(path); err != nil { // a gateway on a full disk must still start
			n.logger.Warn("could not write the owner's token", "error", err)
		}
	}
	return token, func() error { return os.RemoveAll(path) }
}

// admitOwnerToBus must come before [access.open], which is when clients begin to be judged.
func (n *Node) admitOwnerToBus() {
	token, withdraw := n.issueOwnerToken(owner.Bus, n.nats.Addr())
	n.nats.access.ownerToken, n.nats.access.logger = token, n.logger
	n.onStop(withdraw)
}

// isOwner reports whether a client of the bus is the user who runs the gateway.
func (a *access) isOwner(client server.ClientAuthentication) bool {
	if a.ownerToken.Matches(client.GetOpts().Token) {
		return true
	}
	uid, err := owner.PeerUser(a.server.Addr(), client.RemoteAddress())
	if err == nil && uid != os.Geteuid() {
		err = fmt.Errorf("it is another user's (uid %d)", uid)
	}
	if err != nil {
		// NATS tells the client no more than that it was refused.
		a.refusals.Do(func() {
			a.logger.Warn("the bus refused a connection: with no token configured, it admits only the gateway's own user, and installed plugins", "cause", err)
		})
	}
	return err == nil
}
