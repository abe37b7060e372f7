package protocol

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/engine"
)

// remoteRuntime is a call's runtime, as a worker sees it.
type remoteRuntime struct {
	conn *nats.Conn
	host string
}

func (r remoteRuntime) ReadTranscript(ctx context.Context, req engine.ReadRequest) (engine.Page, error) {
	return request[engine.Page](ctx, r, OpTranscript, req)
}

func (r remoteRuntime) DelegateCompaction(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return request[engine.CompactResult](ctx, r, OpCompact, p)
}

func (r remoteRuntime) RewriteTranscriptEntries(ctx context.Context, req engine.RewriteRequest) (engine.MaintainResult, error) {
	return request[engine.MaintainResult](ctx, r, OpRewrite, req)
}

func (r remoteRuntime) Complete(ctx context.Context, req engine.CompleteRequest) (engine.Completion, error) {
	return request[engine.Completion](ctx, r, OpComplete, req)
}

func (r remoteRuntime) SearchMemory(ctx context.Context, q engine.MemoryQuery) (engine.MemoryResult, error) {
	return request[engine.MemoryResult](ctx, r, OpMemory, q)
}

func (r remoteRuntime) ClaimTurn(ctx context.Context, req engine.ClaimRequest) (engine.CommitTurnResult, error) {
	return request[engine.CommitTurnResult](ctx, r, OpClaim, req)
}

func (r remoteRuntime) Later(ctx context.Context) (engine.Runtime, error) {
	later, err := request[Later](ctx, r, OpLater, struct{}{})
	if err != nil {
		return nil, err
	}
	return remoteRuntime{conn: r.conn, host: later.Host}, nil
}

// request is a NATS request in which either direction may have several parts.
func request[R any](ctx context.Context, r remoteRuntime, op string, body any) (result R, err error) {
	text, err := json.Marshal(body)
	if err != nil {
		return result, err
	}
	inbox, err := r.conn.SubscribeSync(r.conn.NewInbox())
	if err != nil {
		return result, err
	}
	defer func() { _ = inbox.Unsubscribe() }()
	if err := errors.Join(inbox.SetPendingLimits(-1, maxMessageBytes), Send(r.conn, r.host+"."+op, inbox.Subject, text)); err != nil {
		return result, err
	}
	for parts := (Joiner{Limit: maxMessageBytes}); ; {
		msg, err := inbox.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrNoResponders) {
			err = engine.ErrLeaseEnded // its host is gone
		}
		if err != nil {
			return result, err
		}
		text, complete, err := parts.Add(msg)
		if complete {
			err = DecodeAnswer(text, &result)
		}
		if complete || err != nil {
			return result, err
		}
	}
}
