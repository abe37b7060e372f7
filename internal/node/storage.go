package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/work"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

const (
	openTimeout = 3 * time.Second
	openPause   = 100 * time.Millisecond
	// reportWaitEvery is how often a node that cannot start yet says why.
	reportWaitEvery = 10 * time.Second
)

// persist does a step of the start again until it works. In a cluster that takes the
// other nodes, however long they are in coming.
func (n *Node) persist(ctx context.Context, step func(context.Context) error) error {
	if n.cfg.Cluster.alone() {
		return step(ctx)
	}
	began := time.Now()
	for reported := began.Add(-reportWaitEvery / 2); ; time.Sleep(openPause) {
		attempt, cancel := context.WithTimeout(ctx, openTimeout)
		err := n.peers.CheckQuorum()
		if err == nil {
			err = step(attempt)
		}
		cancel()
		if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrShards) {
			return cmp.Or(ctx.Err(), err)
		}
		if refusal := n.cfg.Cluster.externalRefusal(err, time.Since(began)); refusal != nil {
			return refusal
		}
		if n.starting.Store(err.Error()); time.Since(reported) > reportWaitEvery {
			n.logger.Warn("waiting for the log", "error", err)
			reported = time.Now()
		}
	}
}

// replicas is how many copies a new stream gets.
func (n *Node) replicas(conn *nats.Conn) int {
	switch c := n.cfg.Cluster; {
	case c.external() && c.Replicas > 0:
		return c.Replicas
	case c.embedded() || conn.ConnectedClusterName() != "":
		return clusterReplicas
	}
	return 1
}

func (n *Node) openStorage(ctx context.Context, conn *nats.Conn) error {
	js, err := jetstream.New(conn)
	if err == nil {
		err = n.checkExternal(ctx, conn, logAccount)
	}
	if err != nil {
		return err
	}
	cfg := store.Config{Replicas: n.replicas(conn), Shards: n.cfg.Cluster.Shards, Room: n.room, RoomToFree: n.roomToFree, Logger: n.logger}
	cfg.Available = func() error {
		if !conn.IsConnected() {
			return errors.New("there is no connection to NATS")
		}
		if n.cfg.Cluster.alone() && !n.nats.current().JetStreamEnabled() {
			return n.nats.awaitRepair() // nothing else would answer
		}
		return n.peers.CheckQuorum()
	}
	if n.nats != nil {
		cfg.Removable = diskOf(n.cfg.Data).Removable
	} else {
		n.measureAccount(ctx, js, cfg.Replicas)
		cfg.Reserve, cfg.Erase = store.NewReserve(js, n.account.reserveBytes()), true
	}
	err = n.persist(ctx, func(ctx context.Context) (err error) {
		n.control, err = store.OpenControl(ctx, js, cfg)
		return err
	})
	for ; err == nil && cfg.Shard < cfg.Shards; cfg.Shard++ {
		err = n.openShard(ctx, js, cfg)
	}
	if errors.Is(err, store.ErrShards) {
		return fmt.Errorf("%w than %d: set log-shards to that, or move the log with backup and restore", err, cfg.Shards)
	}
	if err != nil || !n.cfg.Cluster.external() {
		return err
	}
	for _, sh := range n.shards {
		// A gateway that can delete must start.
		if err := n.persist(store.Freeing(ctx), sh.Log.Try); err != nil {
			return err
		}
	}
	_ = cfg.Reserve.Refill(ctx) // readiness reports a server that has no room for it
	n.background(func(ctx context.Context) {
		for range work.Every(ctx, accountEvery) {
			n.measureAccount(ctx, js, cfg.Replicas)
		}
	})
	return nil
}

func (n *Node) openShard(ctx context.Context, js jetstream.JetStream, cfg store.Config) error {
	var sh archive.Shard
	var end uint64
	err := n.persist(ctx, func(ctx context.Context) (err error) {
		if sh.Log, err = store.Open(ctx, js, cfg); err == nil {
			end, err = sh.Log.End(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	dir := filepath.Join(n.cfg.Data, "projections")
	if cfg.Shards > 1 {
		dir = filepath.Join(dir, strconv.Itoa(cfg.Shard))
	}
	if sh.Views, err = projections.Open(dir, sh.Log.ID(), end); err != nil {
		return err
	}
	n.folder.reserve.establish()
	n.onStop(func() error {
		if err := sh.Views.Close(); !n.folder.isFull() {
			return err
		}
		return nil // the next start reads from the log what could not be saved
	})
	if n.shards = append(n.shards, sh); n.cfg.Cluster.alone() {
		return n.watchEnd(ctx, sh)
	}
	return nil
}

// checkKind refuses a folder whose log was kept the other way. A cluster would take
// a single node's streams for strays, and delete them.
func (f *folder) checkKind(c *Cluster) error {
	holds := func(path string) bool {
		_, err := os.Stat(filepath.Join(f.dir, "jetstream", path))
		return err == nil
	}
	clustered := holds(filepath.Join(systemAccount, "_js_"))
	switch {
	case clustered && !c.embedded():
		return fmt.Errorf("the data folder %s is a cluster node's: start it with cluster-listen and peers, or set --data", f.dir)
	case !clustered && !c.alone() && holds(logAccount):
		return fmt.Errorf("the data folder %s holds a single node's log: set --data to a new folder, and move the log with backup and restore", f.dir)
	}
	return nil
}
