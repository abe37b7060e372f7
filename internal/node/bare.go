package node

import (
	"errors"
	"log/slog"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// StartBareNATS starts a server that syncs each write as a node's does, and has nothing
// else of one. It is the benchmark's floor. It joins the cluster, if that has an address.
func StartBareNATS(dir string, cluster Cluster, logger *slog.Logger) (conn *nats.Conn, stop func(), err error) {
	opts := &server.Options{ServerName: "bare", DontListen: true, StoreDir: dir, SyncAlways: true}
	if cluster.embedded() {
		// A server opens its routes only once it listens for clients.
		opts.DontListen, opts.Host, opts.Port = false, "127.0.0.1", server.RANDOM_PORT
		if err := cluster.join(opts); err != nil {
			return nil, nil, err
		}
	}
	e, err := runNATS(opts, newAccess(""), &folder{dir: dir}, logger)
	if err != nil {
		return nil, nil, err
	}
	if conn, err = e.connect(logAccount); err != nil {
		return nil, nil, errors.Join(err, e.stop())
	}
	return conn, func() { conn.Close(); e.current().Shutdown() }, nil
}
