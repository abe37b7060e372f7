// Package demo plays sample conversations through a real node, so that the inspector has
// something to show. Only the model is scripted.
package demo

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"

	"github.com/turnpipe/turnpipe/internal/node"
)

// Link is the inspector's address, after the gateway's, of what the main sample forgets.
const Link = "/#session=demo/upgrade&find=billing"

// window is small enough for the main sample to be compacted twice.
const window = 2000

// Run adds the samples to the data folder that cfg names, unless they are there. It does so
// through a node of its own, which has none of cfg's addresses, secrets or commands.
func Run(ctx context.Context, cfg node.Config, logger *slog.Logger) (err error) {
	if c := cfg.Cluster; c.Listen != "" || c.Peers != "" || c.NATSURL != "" {
		return errors.New("--demo is for a single node: leave out the cluster's settings")
	}
	samples, err := readSamples()
	if err != nil {
		return err
	}
	m := &model{samples: samples}
	server := httptest.NewServer(m)
	defer server.Close()
	own, err := node.PrivateConfig("--data", cfg.Data, "--upstream", server.URL+"/v1", "--context-window", strconv.Itoa(window))
	if err != nil {
		return err
	}
	// The folder remembers these, so other values would change it.
	own.Engines.Engine, own.Engines.Memory, own.Engines.Generation = cfg.Engines.Engine, cfg.Engines.Memory, cfg.Engines.Generation
	own.Cluster.Name, own.Cluster.Shards = cfg.Cluster.Name, cfg.Cluster.Shards
	n, err := node.Start(ctx, own, logger)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, n.Stop()) }()

	p := player{url: n.URL, token: own.Token, model: m}
	for _, s := range samples {
		if err := p.play(ctx, s); err != nil && !errors.Is(err, errDeleted) {
			return fmt.Errorf("the sample %s: %w", s.Key, err)
		}
	}
	return nil
}

// errDeleted is for a sample that the user has deleted, which stays so.
var errDeleted = errors.New("the session was deleted")

// player is an ordinary client. Its idempotency keys are what makes a second run add nothing.
type player struct {
	url, token string
	model      *model
}

func (p player) play(ctx context.Context, s sample) error {
	for i, t := range s.Turns {
		message := object{"role": "user", "content": t.User}
		for j, use := range t.Tools {
			id := fmt.Sprintf("call_%d_%d", i+1, j+1)
			p.model.next.Store(&object{"role": "assistant", "content": nil, "tool_calls": []object{
				{"id": id, "type": "function", "function": object{"name": toolName, "arguments": use.arguments()}},
			}})
			if err := p.send(ctx, s, id, message); err != nil {
				return err
			}
			message = object{"role": "tool", "tool_call_id": id, "content": use.Output}
		}
		p.model.next.Store(&object{"role": "assistant", "content": t.Reply})
		if err := p.send(ctx, s, fmt.Sprintf("reply_%d", i+1), message); err != nil {
			return err
		}
	}
	return nil
}

func (p player) send(ctx context.Context, s sample, key string, message object) error {
	body, err := json.Marshal(object{"model": "scripted", "tools": tools, "messages": []object{{"role": "system", "content": s.System}, message}})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+"/v1/chat/completions", bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{
		"Authorization": {"Bearer " + p.token}, "Content-Type": {"application/json"},
		"X-Session-Key": {s.Key}, "Idempotency-Key": {key}, "User-Agent": {"demo"},
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode == http.StatusGone:
		return errDeleted
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", resp.Status, answer)
	}
	return err
}
