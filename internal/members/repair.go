package members

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/work"
)

const repairEvery = 3 * time.Second

// keepRepairing does, while this node leads, what JetStream leaves undone after a removal.
func (c *Cluster) keepRepairing(ctx context.Context) {
	wasShort := false
	for work.Sleep(ctx, repairEvery) == nil {
		if !c.cfg.Server().JetStreamIsLeader() || len(c.known().Removed) == 0 {
			continue
		}
		s, err := c.survey(ctx)
		if err != nil {
			continue
		}
		removed, short := slices.IndexFunc(s.members, s.roster.isRemoved), s.hasUnusedRoom()
		switch {
		case removed >= 0:
			// Its removal was interrupted, or it started again and was let in before it heard.
			err = c.drop(ctx, s.members[removed])
		case short && wasShort:
			// JetStream looks for room when a member is added or a leader elected, but not when
			// a member comes back that was down at the removal.
			err = c.askJetStream(ctx, server.JSApiLeaderStepDown, struct{}{})
		default:
			err = c.resizeQueue(ctx, s)
		}
		if err != nil && ctx.Err() == nil {
			c.cfg.Logger.Warn("could not repair the cluster's membership", "error", err)
		}
		wasShort = short && !wasShort
	}
}

// resizeQueue has the work queue ask for only as many copies as there are members. JetStream
// adds no consumer to a stream that lacks one, so on two nodes no engine could register.
func (c *Cluster) resizeQueue(ctx context.Context, s *survey) error {
	copies := min(Copies, len(s.members))
	if len(s.up(s.members)) < copies {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	queue, err := c.cfg.Bus.Stream(ctx, protocol.StreamName)
	if err != nil || queue.CachedInfo().Config.Replicas == copies {
		return err
	}
	config := queue.CachedInfo().Config
	config.Replicas = copies
	_, err = c.cfg.Bus.UpdateStream(ctx, config)
	return err
}

// hasUnusedRoom reports whether a group lacks a copy that a running member could keep.
func (s *survey) hasUnusedRoom() bool {
	return slices.ContainsFunc(s.groups, func(g *group) bool {
		assigned := g.assigned()
		return len(assigned) < Copies && len(s.up(assigned)) < len(s.up(s.members))
	})
}
