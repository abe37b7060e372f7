package enginebus_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/test/bareengine"
)

func TestQ1_ABadResultFailsItsCallAndNoOther(t *testing.T) {
	t.Parallel()
	plan := func(messages string) string { return `{"result":{"estimatedTokens":1,"messages":[` + messages + `]}}` }
	repeat := func(element string, n int) string { return strings.Repeat(element+",", n) + element }
	message := func(content string) string { return `{"message":{"role":"user","content":` + content + `}}` }
	for name, tc := range map[string]struct{ answer, want string }{
		"empty":          {"", "invalid result"},
		"not JSON":       {"<html>", "invalid result"},
		"no envelope":    {`{"messages":[]}`, `neither a "result" object`},
		"incomplete":     {`{"result":{"messages":[]}}`, `no "estimatedTokens"`},
		"unknown value":  {`{"result":{"messages":[],"estimatedTokens":1,"promptAuthority":"mine"}}`, `"promptAuthority" is "mine"`},
		"out of range":   {plan(`{"from":9,"count":2}`), "neither a message nor a range"},
		"oversized":      {plan(message(`"` + strings.Repeat("x", 1<<20) + `"`)), "larger than the limit"},
		"too deep":       {plan(message(strings.Repeat("[", 2000) + strings.Repeat("]", 2000))), "nests deeper"},
		"too long":       {plan(repeat(message(`""`), 10_010)), "adds more than 10000 messages"},
		"self-repeating": {plan(repeat(`{"count":10}`, 500)), "repeats or reorders"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBus(t).withHost(bus.HostConfig{MaxResultBytes: 1 << 20})
			stopped := background(func() error {
				return bareengine.Serve(r.ctx, bareengine.Config{URL: r.server.URL(), ID: "bare", Raw: map[string]string{"assemble": tc.answer}})
			})
			t.Cleanup(func() { assert.NoError(t, stopped()) })
			c := r.client("bare", 1)

			_, err := caller{Client: c}.assemble(r.ctx, "c", history(10))
			assert.ErrorContains(t, err, tc.want)
			assert.NotErrorIs(t, err, bus.ErrBus)
			assert.NoError(t, c.Call(r.ctx, bus.Request{Method: protocol.Ingest}, &engine.IngestResult{}))
		})
	}
}
