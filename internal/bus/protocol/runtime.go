package protocol

import (
	"context"

	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/turnpipe/turnpipe/engine"
)

// remoteRuntime is a call's runtime, as a worker sees it.
type remoteRuntime struct {
	requests *requester
	host     string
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
	return remoteRuntime{requests: r.requests, host: later.Host}, nil
}

func request[R any](ctx context.Context, r remoteRuntime, op string, body any) (result R, err error) {
	text, err := jsonv1.Marshal(body)
	if err == nil {
		text, err = r.requests.ask(ctx, r.host+"."+op, text)
	}
	if err != nil {
		return result, err
	}
	var response struct {
		Result *R         `json:"result"`
		Error  *WireError `json:"error"`
	}
	switch err := decodeFromHost(text, &response); {
	case err != nil:
		return result, Invalid(err)
	case response.Error != nil:
		return result, response.Error
	case response.Result == nil:
		return result, Invalid(errNoAnswer)
	}
	return *response.Result, nil
}
