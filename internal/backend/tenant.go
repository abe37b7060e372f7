package backend

import (
	"context"

	"github.com/turnpipe/turnpipe/internal/usage"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// ForTenant returns the router as one tenant has it: with what that tenant has learned, and its
// turn in the backends' queues. The meter counts its calls.
func (r *Router) ForTenant(tenant string, meter *usage.Meter) *Router {
	copied := *r
	copied.tenant, copied.meter = tenant, meter
	return &copied
}

// completeCounted counts a call that is answered, or of which the client has been sent a part.
func (r *Router) completeCounted(ctx context.Context, b Backend, call wire.Call) (wire.Reply, error) {
	relayed := 0
	if relay := call.Relay; relay != nil {
		call.Relay = func(e wire.Event, text string) error {
			relayed++
			return relay(e, text)
		}
	}
	call.Tenant = r.tenant
	reply, err := b.Complete(ctx, call)
	if r.meter != nil && (err == nil || relayed > 0) {
		guessedOutput := relayed // an event is about one token
		if err == nil && reply.Usage.Output == 0 {
			guessedOutput = usage.Guess([]byte(reply.Message.Text()))
		}
		count := usage.OfCall(reply.Usage, call.Body, guessedOutput)
		if call.Tokens > 0 {
			count = count.Comparing(call.Tokens, call.ClientTokens)
		}
		r.meter.Record(r.tenant, call.Model, count)
	}
	return reply, err
}
