package protocol

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
)

// Loan is what a host lends a worker in its own process, in place of sending it.
type Loan struct {
	Context []engine.Entry

	// The rest is lent only to an [engine.Borrower]. Its call still comes through the
	// queue, and its result is encoded and checked like any other.

	// Params is the method's parameter struct.
	Params any
	// Runtime works until Serving ends.
	Runtime engine.Runtime
	Serving context.Context
	Answer  func(text []byte)
}

// lentRuntime makes the requests of an ordinary turn in place. Those that carry an engine's
// own text still go over the bus, which checks and bounds it.
type lentRuntime struct {
	remoteRuntime
	loan *Loan
}

func (r lentRuntime) ReadTranscript(ctx context.Context, req engine.ReadRequest) (engine.Page, error) {
	return askInPlace(ctx, r.loan.Serving, r.loan.Runtime.ReadTranscript, req)
}

func (r lentRuntime) SearchMemory(ctx context.Context, q engine.MemoryQuery) (engine.MemoryResult, error) {
	return askInPlace(ctx, r.loan.Serving, r.loan.Runtime.SearchMemory, q)
}

func (r lentRuntime) ClaimTurn(ctx context.Context, req engine.ClaimRequest) (engine.CommitTurnResult, error) {
	claimer, can := r.loan.Runtime.(engine.Claimer)
	if !can {
		return r.remoteRuntime.ClaimTurn(ctx, req)
	}
	return askInPlace(ctx, r.loan.Serving, claimer.ClaimTurn, req)
}

// askInPlace behaves as a request over the bus does: the host works until serving ends, and
// the engine waits until ctx does.
func askInPlace[Q, R any](ctx, serving context.Context, serve func(context.Context, Q) (R, error), req Q) (none R, _ error) {
	var result R
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = Serve(serving, serve, req)
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Serve answers an engine's request, unless its runtime has ended with ctx.
func Serve[Q, R any](ctx context.Context, serve func(context.Context, Q) (R, error), req Q) (result R, err error) {
	if ctx.Err() != nil {
		return result, engine.ErrLeaseEnded
	}
	if result, err = serve(ctx, req); err != nil && ctx.Err() != nil {
		err = engine.ErrLeaseEnded
	}
	return result, err
}
