package node

import "github.com/nats-io/nats-server/v2/server"

// secureBus sets up the listener that engines connect to.
func (c *Config) secureBus(*server.Options) error { return nil }
