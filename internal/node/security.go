package node

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// secureBus sets up the listener that engines connect to. It must be called on the copy
// of the configuration that the bus then takes its token from.
func (c *Config) secureBus(opts *server.Options) {
	if c.Token == "" && len(c.Tokens) > 0 {
		c.Token = rand.Text() // nobody has it, so only plugins' own credentials are left
	}
	if c.busCert != nil {
		opts.TLSConfig, opts.TLSTimeout = c.busCert.serverConfig(), authTimeout.Seconds()
	}
}

// loadCertificates reads those of the two listeners, and tells the commands how to trust the bus.
func (c *Config) loadCertificates() (err error) {
	if c.httpCert, err = c.TLS.certificate(""); err != nil {
		return err
	}
	if c.Cluster.external() && c.BusTLS != (tlsFiles{}) {
		return errors.New("the bus-tls settings are for the embedded NATS: with nats-url, use the nats-tls ones")
	}
	if c.busCert, err = c.BusTLS.certificate("bus-"); err != nil {
		return err
	}
	trusted := cmp.Or(c.BusTLS.CA, c.BusTLS.Cert)
	if c.Cluster.external() {
		trusted = c.Cluster.NATSTLS.CA
	}
	if trusted == "" {
		return nil
	}
	if trusted, err = filepath.Abs(trusted); err != nil { // a command has its own working folder
		return err
	}
	env := []string{"PIPELINE_BUS_CA=" + trusted}
	if c.busCert != nil {
		// A command dials an IP address, which few certificates name.
		if names := c.busCert.Load().Leaf.DNSNames; len(names) > 0 {
			env = append(env, "PIPELINE_BUS_TLS_NAME="+strings.Replace(names[0], "*", "bus", 1))
		}
	}
	c.setBusEnv(env)
	return nil
}

// setBusEnv puts env before each command's own variables, which therefore win.
func (c *Config) setBusEnv(env []string) {
	commands := map[string]Command{}
	for id, command := range c.Commands {
		command.Env = slices.Concat(env, command.Env[len(c.busEnv):])
		commands[id] = command
	}
	c.Commands, c.busEnv = commands, env
}

// certifiedBusAddress is [Node.busAddress] with a host that the bus's certificate names, if there is one.
func (n *Node) certifiedBusAddress(httpHost string) string {
	address := n.busAddress(httpHost)
	if n.cfg.busCert == nil {
		return address
	}
	leaf := n.cfg.busCert.Load().Leaf
	host, port, _ := net.SplitHostPort(address)
	for _, name := range append([]string{host, (&url.URL{Host: httpHost}).Hostname()}, leaf.DNSNames...) {
		if !strings.Contains(name, "*") && leaf.VerifyHostname(name) == nil {
			return net.JoinHostPort(name, port)
		}
	}
	return address
}
