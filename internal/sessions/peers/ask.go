package peers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
)

// ErrGone means that the gateway that was asked is not there.
var ErrGone = errors.New("that gateway is gone")

// Answerer answers one kind of question. Each gets a goroutine, so it may wait, but
// must bound that itself.
type Answerer func(question []byte) (any, error)

type reply struct {
	Answer json.RawMessage `json:"answer,omitempty"`
	Error  string          `json:"error,omitempty"`
}

func questionSubject(holder, kind string) string { return "pipeline.peers.ask." + holder + "." + kind }

// Answering takes the answerer for each kind of question.
type Answering interface {
	Answer(kind string, answerer Answerer)
}

// Answer implements [Answering].
func (p *Peers) Answer(kind string, answerer Answerer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answers[kind] = answerer
}

// Handle answers the questions of a kind, which is one subject token. Gateways of
// different releases meet in a rolling upgrade, so a kind's JSON may only gain fields.
func Handle[Q, A any](p Answering, kind string, answer func(Q) (A, error)) {
	p.Answer(kind, func(text []byte) (any, error) {
		var question Q
		if err := json.Unmarshal(text, &question); err != nil {
			return nil, err
		}
		return answer(question)
	})
}

func (p *Peers) answer(msg *nats.Msg) {
	kind := msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:]
	p.mu.Lock()
	answerer := p.answers[kind]
	p.mu.Unlock()
	go func() {
		var r reply
		var answer any
		err := fmt.Errorf("%s does not answer %q, or not yet", p.cfg.Name, kind)
		if answerer != nil {
			answer, err = answerer(msg.Data)
		}
		if err == nil {
			r.Answer, err = json.Marshal(answer)
		}
		if err != nil {
			r.Error = err.Error()
		}
		text, _ := json.Marshal(r) // its parts are a string and checked JSON
		_ = msg.Respond(text)      // the asker has a deadline
	}()
}

// Ask puts a question to another gateway, and waits until ctx ends.
func (p *Peers) Ask(ctx context.Context, holder, kind string, question, answer any) error {
	text, err := json.Marshal(question)
	if err != nil {
		return err
	}
	if p.cfg.Alone || strings.ContainsAny(holder, ".*> \t\r\n") || holder == "" {
		return ErrGone
	}
	msg, err := p.conn.RequestWithContext(ctx, questionSubject(holder, kind), text)
	if errors.Is(err, nats.ErrNoResponders) {
		err = ErrGone
	}
	var r reply
	if err == nil {
		err = json.Unmarshal(msg.Data, &r)
	}
	switch {
	case err != nil:
		return err
	case r.Error != "":
		return errors.New(r.Error)
	}
	return json.Unmarshal(r.Answer, answer)
}

// Tell puts a question to every other gateway, for its effect, and waits until they
// have answered or ctx ends. One that misses it has to catch up by itself.
func (p *Peers) Tell(ctx context.Context, kind string, question any) {
	var asking sync.WaitGroup
	for _, other := range p.Others() {
		asking.Go(func() { _ = p.Ask(ctx, other.Holder, kind, question, new(json.RawMessage)) })
	}
	asking.Wait()
}
