package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
)

// maintain lets the engine tend its state.
func (d *delivery) maintain(ctx context.Context) error {
	return d.offer(ctx, enginebus.Maintain, engine.MaintainParams{Call: d.about()}, nil, &engine.MaintainResult{})
}
