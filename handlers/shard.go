package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// Shard is one stream of the log, with its projections.
type Shard struct {
	Log   *store.Log
	Views *projections.DB
}

func (p *Pipeline) shard(subject string) Shard {
	return p.cfg.Shards[store.ShardOf(subject, len(p.cfg.Shards))]
}

func (s *session) shard() Shard { return s.p.shard(s.subject) }

// catchUp returns once the projections have every acknowledged write to the subjects
// that match.
func (sh Shard) catchUp(ctx context.Context, subjects string) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	end, err := sh.Log.SubjectEnd(ctx, subjects)
	if err == nil {
		err = sh.Views.Await(ctx, end)
	}
	return unavailable(err)
}

// await returns once a session's head, as the projections have it, is as wanted.
func (sh Shard) await(ctx context.Context, subject string, wanted func(*projections.Head) bool) error {
	for {
		applied := sh.Views.Applied()
		if head, err := sh.Views.Head(subject); err != nil || wanted(&head) {
			return unavailable(err)
		}
		if err := sh.Views.Await(ctx, applied+1); err != nil {
			return err
		}
	}
}
