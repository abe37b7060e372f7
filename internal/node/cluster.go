package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/internal/members"
	"github.com/turnpipe/turnpipe/store"
)

const (
	clusterReplicas = members.Copies
	clusterName     = "turnpipe"
	routeUser       = "route"
)

// Cluster says where the log is kept, if not in this node alone: in an embedded
// cluster, or in an external NATS.
type Cluster struct {
	Name                     string
	Listen, Advertise, Peers string
	Secret                   string
	TLS                      tlsFiles
	Shards                   int

	NATSURL, NATSCreds, NATSMonitorURL string
	// NATSBusURL and NATSBusCreds, if set, put the engine bus into another account.
	NATSBusURL, NATSBusCreds string
	NATSTLS                  tlsFiles
	Replicas                 int
}

func (c *Cluster) settings(s *pflag.FlagSet) {
	s.StringVar(&c.Name, "name", "", "this node's `name`, which must stay the same (default: the host's name and the cluster port)")
	s.StringVar(&c.Listen, "cluster-listen", "", "`address` where the other nodes reach this one, with the shared secret in PIPELINE_CLUSTER_SECRET")
	s.StringVar(&c.Advertise, "cluster-advertise", "", "that `address` as the others see it, if it differs")
	s.StringVar(&c.Peers, "peers", "", "the nodes' cluster `addresses`, with commas between")
	c.TLS.settings(s, "cluster-", "the cluster's routes")
	s.Var(count(&c.Shards, 1, 1, store.Buckets), "log-shards", "streams to split a new log over")

	s.StringVar(&c.NATSURL, "nats-url", "", "`URL` of an external NATS to use instead of the embedded one")
	s.StringVar(&c.NATSCreds, "nats-creds", "", "credentials or NKey seed `file` for it")
	s.StringVar(&c.NATSBusURL, "nats-bus-url", "", "`URL` with another account's user, for the engine bus (default: nats-url)")
	s.StringVar(&c.NATSBusCreds, "nats-bus-creds", "", "credentials `file` for the engine bus (default: nats-creds)")
	s.StringVar(&c.NATSMonitorURL, "nats-monitor-url", "", "its monitoring `URL`, to check that it syncs to disk")
	c.NATSTLS.settings(s, "nats-", "the external NATS")
	s.Var(count(&c.Replicas, 0, 0, 5), "nats-replicas", "copies of a new log there: 0 for 3 on a cluster and 1 otherwise")

	s.StringVar(&c.Secret, "cluster-secret", "", "")
	s.Lookup("cluster-secret").Hidden = true
}

func (c *Cluster) embedded() bool { return c.Listen != "" || c.Peers != "" }
func (c *Cluster) external() bool { return c.NATSURL != "" }
func (c *Cluster) alone() bool    { return !c.embedded() && !c.external() }

var validName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_-]{0,63}$`)

// check also fills in the name.
func (c *Cluster) check() error {
	c.Secret = strings.TrimSpace(c.Secret)
	_, port, listenErr := net.SplitHostPort(c.Listen)
	if c.Name == "" {
		host, _ := os.Hostname()
		c.Name = strings.Trim(regexp.MustCompile(`[^\pL\pN_]+`).ReplaceAllString(fmt.Sprintf("%.40s-%s", cmp.Or(host, "node"), port), "-"), "-")
	}
	if _, err := parseServers(c.NATSURL); err != nil {
		return fmt.Errorf("nats-url %w", err)
	}
	if _, err := parseServers(c.NATSBusURL); err != nil && c.external() {
		return fmt.Errorf("nats-bus-url %w", err)
	}
	switch {
	case !validName.MatchString(c.Name):
		return fmt.Errorf("name is %q: it must have 1 to 64 letters, digits, hyphens and underscores", c.Name)
	case !c.embedded():
		return nil
	case c.external():
		return errors.New("nats-url takes the place of cluster-listen and peers: set one or the other")
	case listenErr != nil || port == "0" || len(c.peers()) == 0:
		return errors.New("a cluster needs both cluster-listen, as a host and a fixed port, and peers")
	case c.Secret == "":
		return errors.New("a cluster needs its secret: set PIPELINE_CLUSTER_SECRET to the same on every node")
	}
	for _, peer := range c.peers() {
		if _, _, err := net.SplitHostPort(peer); err != nil {
			return fmt.Errorf("peers has %q: each must be a host and a port", peer)
		}
	}
	return nil
}

func (c *Cluster) peers() []string {
	peers := strings.FieldsFunc(c.Peers, func(r rune) bool { return r == ',' || r == ' ' })
	slices.Sort(peers)
	return slices.Compact(peers)
}

// join makes the embedded server one of a cluster.
func (c *Cluster) join(opts *server.Options) (err error) {
	if err := members.CheckFolder(opts.StoreDir, c.Name); err != nil {
		return err
	}
	probe, err := listen("cluster-listen", c.Listen)
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(c.Listen)
	opts.ServerName = c.Name
	opts.Cluster = server.ClusterOpts{Name: clusterName, Host: host, Advertise: c.Advertise, Username: routeUser, Password: c.Secret}
	opts.Cluster.Port, _ = strconv.Atoi(port)
	for _, peer := range c.peers() {
		opts.Routes = append(opts.Routes, &url.URL{Scheme: "nats-route", Host: peer, User: url.UserPassword(routeUser, c.Secret)})
	}
	opts.Cluster.TLSConfig, err = c.TLS.mutual("cluster-")
	return errors.Join(err, probe.Close())
}
