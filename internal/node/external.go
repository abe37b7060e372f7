package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	reconnectWait = 250 * time.Millisecond
	// A server that leaves two pings unanswered is left for another.
	pingEvery = time.Second
)

// connectExternal connects to the account of the log, or of the bus.
func (n *Node) connectExternal(account string) (*nats.Conn, error) {
	c := n.cfg.Cluster
	address, creds := c.NATSURL, c.NATSCreds
	if account == busAccount {
		address, creds = cmp.Or(c.NATSBusURL, address), cmp.Or(c.NATSBusCreds, creds)
	}
	log := &natsLogger{logger: n.logger}
	options := []nats.Option{
		nats.Name("pipeline " + c.Name), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.PingInterval(pingEvery),
		nats.IgnoreAuthErrorAbort(),
		// A write that waited in a buffer could be stored long after its request had failed.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warnf("%v", err) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				n.logger.Warn("lost the external NATS, and reconnecting", "error", err)
			}
		}),
	}
	if creds != "" {
		option, err := credentials(creds)
		if err != nil {
			return nil, err
		}
		options = append(options, option)
	}
	config, err := c.NATSTLS.load("nats-")
	if err != nil {
		return nil, err
	}
	if config != nil {
		options = append(options, nats.Secure(config))
	}
	conn, err := nats.Connect(address, options...)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to the NATS at %s: %w", withoutCredentials(address), err)
	}
	return conn, nil
}

// credentials reads a file that holds a user's JWT and seed, or an NKey's seed alone.
// The client would take the latter for a JWT, and send it to the server.
func credentials(file string) (nats.Option, error) {
	const jwtStart = "eyJ"
	text, _ := os.ReadFile(file) // the client reports a file that cannot be read
	if text == nil || bytes.Contains(text, []byte(jwtStart)) {
		return nats.UserCredentials(file), nil
	}
	option, err := nats.NkeyOptionFromSeed(file)
	if err != nil {
		return nil, fmt.Errorf("%s holds neither a NATS user's credentials nor its NKey seed: %w", file, err)
	}
	return option, nil
}

// parseServers takes one URL, or several with commas between. Its error quotes nothing,
// since in a URL that is malformed any part may be the password.
func parseServers(addresses string) (servers []*url.URL, err error) {
	for address := range strings.SplitSeq(addresses, ",") {
		if address = strings.TrimSpace(address); address == "" {
			continue
		}
		u, err := url.Parse(withScheme("nats", address))
		if err != nil || u.User == nil && strings.Contains(address, "@") {
			return nil, errors.New("is not a URL: in a password, percent-encode all but letters and digits")
		}
		servers = append(servers, u)
	}
	return servers, nil
}

func withScheme(scheme, address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return scheme + "://" + address
}

// withoutCredentials takes what [parseServers] has accepted.
func withoutCredentials(addresses string) string {
	servers, _ := parseServers(addresses)
	var public []string
	for _, u := range servers {
		public = append(public, u.Scheme+"://"+u.Host)
	}
	return cmp.Or(strings.Join(public, ","), "nats-url")
}
