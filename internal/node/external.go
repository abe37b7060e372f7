package node

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
)

const (
	reconnectWait = 250 * time.Millisecond
	// A server that leaves two pings unanswered is left for another.
	pingEvery      = time.Second
	monitorTimeout = 3 * time.Second
)

// connectExternal connects to the account of the log, or of the bus.
func (n *Node) connectExternal(account string) (*nats.Conn, error) {
	c := n.cfg.Cluster
	address, creds := c.NATSURL, c.NATSCreds
	if account == busAccount {
		address, creds = cmp.Or(c.NATSBusURL, address), cmp.Or(c.NATSBusCreds, creds)
	}
	options := []nats.Option{
		nats.Name("pipeline " + c.Name), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.PingInterval(pingEvery),
		nats.IgnoreAuthErrorAbort(),
		// A write that waited in a buffer could be stored long after its request had failed.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				n.logger.Warn("lost the external NATS, and reconnecting", "error", err)
			}
		}),
	}
	if creds != "" {
		options = append(options, nats.UserCredentials(creds))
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

// withoutCredentials takes one URL, or several with commas between.
func withoutCredentials(addresses string) string {
	var public []string
	for address := range strings.SplitSeq(addresses, ",") {
		if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		if u, err := url.Parse(address); err == nil {
			public = append(public, u.Scheme+"://"+u.Host)
		}
	}
	return cmp.Or(strings.Join(public, ","), "nats-url")
}

// SyncWarning says why acknowledged turns may not survive a power cut, or is empty.
// Only its monitoring port tells how an external server syncs.
func (n *Node) SyncWarning(ctx context.Context) string {
	const risk = ", so a power cut can lose acknowledged turns"
	c := n.cfg.Cluster
	switch {
	case !c.external() && n.cfg.Sync == syncAlways:
		return ""
	case !c.external():
		return "sync is periodic" + risk
	case c.NATSMonitorURL == "":
		return "cannot tell whether the external NATS syncs each write, which it does not by default: give it sync_interval: always, and set nats-monitor-url"
	}
	switch varz, err := fetchVarz(ctx, c.NATSMonitorURL); {
	case err != nil:
		return "cannot tell whether the external NATS syncs each write: " + err.Error()
	case !gjson.GetBytes(varz, "jetstream.config.sync_always").Bool():
		return "the external NATS does not sync each write" + risk + ": give it sync_interval: always"
	}
	return ""
}

func fetchVarz(ctx context.Context, monitorURL string) ([]byte, error) {
	const maxBytes = 1 << 20
	ctx, cancel := context.WithTimeout(ctx, monitorTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(monitorURL, "/")+"/varz", nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("nats-monitor-url answered %s", resp.Status)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxBytes))
}
