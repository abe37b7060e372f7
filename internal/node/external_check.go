package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/store"
)

// What a gateway needs of an external NATS. docs/deployment.md states the same.
const (
	// Before oldestNATS, a server that is killed brings back the records of deleted sessions.
	oldestNATS = "2.10.21"
	// minPayload is the server's default, which frames and the parts of calls are sized for.
	minPayload = 1 << 20
	// minConsumers, on each stream, lets one engine have a queue for each lifecycle point.
	minConsumers = 16

	// refusalWait is how long a refusal may be put down to a cluster whose servers are starting too.
	refusalWait = 10 * time.Second
)

// checkExternal refuses an account that could not serve, before anything is stored in it.
// The limits that only a request meets are left to [Cluster.externalRefusal].
func (n *Node) checkExternal(ctx context.Context, conn *nats.Conn, account string) error {
	if !n.cfg.Cluster.external() {
		return nil
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return n.persist(ctx, func(ctx context.Context) error {
		if version := conn.ConnectedServerVersion(); version != "" && slices.Compare(versionNumbers(version), versionNumbers(oldestNATS)) < 0 {
			return unfit("it is version %s, and the oldest that works is %s", version, oldestNATS)
		}
		if err := neededSubjects(account, n.cfg.Cluster.Shards).try(ctx, conn); err != nil {
			return err
		}
		info, err := js.AccountInfo(ctx)
		if err != nil {
			return err
		}
		// An account's own max_payload is told after the connection is made, so this comes after a request.
		if payload := conn.MaxPayload(); payload < minPayload {
			return unfit("its max_payload is %d bytes: raise that to the default of %d", payload, minPayload)
		}
		limits := info.Limits
		if tier, tiered := info.Tiers[fmt.Sprint("R", n.replicas(conn))]; tiered {
			limits = tier.Limits
		}
		if limits.MaxConsumers > 0 && limits.MaxConsumers < minConsumers {
			return unfit("the account's max_consumers is %d: raise that to %d or more", limits.MaxConsumers, minConsumers)
		}
		return nil
	})
}

func versionNumbers(version string) []int {
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch) // what is missing counts as 0
	return []int{major, minor, patch}
}

// errUnfit marks what only a change to the external NATS can mend.
var errUnfit = errors.New("the external NATS cannot serve")

func unfit(format string, args ...any) error {
	return fmt.Errorf("%w: %w", errUnfit, fmt.Errorf(format, args...))
}

// remedies are by JetStream's error codes.
var remedies = map[jetstream.ErrorCode]string{
	10002: "the account is full, so raise its max_file",
	10005: "each of nats-replicas servers needs room for the log, and 256 MiB of max_memory_store",
	10023: "raise the server's max_file_store and max_memory_store",
	10027: "raise the account's max_streams, which must allow 3 and one for each log shard",
	10028: "the queue of calls reserves 256 MiB, so raise the account's max_mem or the server's max_memory_store",
	10039: "enable JetStream for the account",
	10047: "raise the account's max_file or the server's max_file_store",
	10074: "lower nats-replicas",
	10076: "enable JetStream on the server and for the account",
	10113: "a log has no size limit, so turn off the account's max_bytes_required",
	10120: "give the account limits for that many replicas, or set nats-replicas",
	10122: "the queue of calls reserves 256 MiB, so raise the account's memory_max_stream_bytes",
}

// externalRefusal returns why the start must end, after a step of it has failed with err for
// that long. It returns nil if waiting may help, as it does in an election.
func (c *Cluster) externalRefusal(err error, waited time.Duration) error {
	const noPeers, streamOffline = 10005, 10118
	refusal, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, errUnfit):
		return err
	case errors.Is(err, store.ErrDiscards):
		return unfit("%w: take that limit off", err)
	case errors.Is(err, store.ErrNoErase):
		return unfit("%w: move the log to new streams, with backup and restore", err)
	case !answered || !c.external():
		return nil
	case refusal.ErrorCode == noPeers && waited < refusalWait && !strings.Contains(refusal.Description, "insufficient storage"):
		return nil
	case remedies[refusal.ErrorCode] != "":
		return unfit("%w: %s", err, remedies[refusal.ErrorCode])
	case waited > refusalWait && refusal.Code != http.StatusServiceUnavailable && refusal.ErrorCode != streamOffline:
		return unfit("%w", err)
	}
	return nil
}
