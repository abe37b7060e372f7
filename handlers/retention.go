package handlers

import (
	"errors"
	"time"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// expire deletes the sessions that have been idle for longer than the retention. Each
// sweepEvery it looks at the next sweepBatch, so a million take about four minutes.
func (p *Pipeline) expire(sh Shard) {
	after := ""
	p.every(sweepEvery, "delete the sessions that have expired", func() error {
		if p.settings().Retention == 0 {
			return nil
		}
		heads, err := sh.Views.List(after, sweepBatch)
		if after = ""; len(heads) == sweepBatch {
			after = heads[sweepBatch-1].ID
		}
		for _, head := range heads {
			if err != nil || !p.outlived(&head) || !p.cfg.Peers.Mine(head.Subject) {
				continue
			}
			err = p.deleteIf(p.ctx, turn.Name{Tenant: head.Tenant, Key: head.Key}, p.outlived)
			if _, refused := errors.AsType[*turn.Refusal](err); refused { // it is busy, or gone
				err = nil
			}
		}
		return err
	})
}

// outlived spares a damaged session, whose last activity is unknown.
func (p *Pipeline) outlived(head *projections.Head) bool {
	retention := p.settings().Retention
	return retention > 0 && time.Since(head.Updated) > retention && head.Damage == "" && head.Step.ID == "" && len(head.Leases) == 0
}
