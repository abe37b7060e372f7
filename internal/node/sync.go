package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const monitorTimeout = 3 * time.Second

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
	switch varz, err := c.fetchVarz(ctx); {
	case err != nil:
		return "cannot tell whether the external NATS syncs each write: " + err.Error()
	case !gjson.GetBytes(varz, "jetstream.config.sync_always").Bool():
		return "the external NATS does not sync each write" + risk + ": give it sync_interval: always"
	}
	return ""
}

func (c *Cluster) fetchVarz(ctx context.Context) ([]byte, error) {
	const maxBytes = 1 << 20
	ctx, cancel := context.WithTimeout(ctx, monitorTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(withScheme("http", c.NATSMonitorURL), "/")+"/varz", nil)
	if err != nil {
		return nil, errors.New("nats-monitor-url is not a URL") // err would quote its password
	}
	client, err := c.monitorClient()
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("nats-monitor-url answered %s", resp.Status)
	}
	varz, err := io.ReadAll(io.LimitReader(resp.Body, maxBytes))
	if err == nil && !gjson.GetBytes(varz, "jetstream.config").Exists() {
		err = errors.New("nats-monitor-url does not show a server with JetStream")
	}
	return varz, err
}

// monitorClient trusts nats-tls-ca, since a server's monitoring port has its certificate,
// and also the system's authorities, since a proxy may stand before it.
func (c *Cluster) monitorClient() (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if c.NATSTLS.CA != "" {
		pem, err := os.ReadFile(c.NATSTLS.CA)
		if err != nil {
			return nil, fmt.Errorf("nats-tls-ca: %w", err)
		}
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(pem)
		transport.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
	}
	return &http.Client{Transport: transport}, nil
}
