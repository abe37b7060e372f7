package whatif

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/replay/measure"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/legacy"
)

// Play sends the script to the host step by step, with its replies as the model's, and measures the
// prompts that the engine leads to. It stops at the engine's first failure, for which nothing stands in.
func (s *Script) Play(ctx context.Context, e *bus.Client, limits turn.Limits) (measure.Score, error) {
	return s.play(ctx, e, limits, turn.HistoryDelta)
}

// play takes how the client sends its history. The prompts are the same either way, since the
// script never changes what it has sent, but the host reads a whole history anew at each step.
func (s *Script) play(ctx context.Context, e *bus.Client, limits turn.Limits, mode turn.HistoryMode) (measure.Score, error) {
	if err := canServe(e); err != nil {
		return measure.Score{}, err
	}
	limits.Guessed = false
	p := &player{bench: &bench{now: time.Now()}, script: s, limits: limits, decoder: decoder{}}
	ctx, cancel := context.WithCancel(ctx)
	p.start(ctx, e, p, legacy.Summariser.Summarise)
	defer p.stop()
	defer cancel()
	// A worker may serve several plays, and keep what it knows of each under its key.
	if err := p.create(ctx, &events.Created{Key: "eval-" + rand.Text()}, events.Inheritance{}); err != nil {
		return measure.Score{}, err
	}
	for i, m := range s.messages {
		if i == 0 || !isReply(m) {
			continue
		}
		if err := p.step(ctx, i, mode); err != nil {
			return measure.Score{}, fmt.Errorf("at step %d: %w", p.meter.Score().Steps+1, err)
		}
	}
	return p.meter.Score(), nil
}

// player is both the client and the model of a bench.
type player struct {
	*bench
	script  *Script
	limits  turn.Limits
	decoder decoder
	meter   measure.Meter
	// stored is how many of the script's messages the host is known to have.
	stored int
	// reply is for the step under way, and body is the request that got it.
	reply engine.Message
	body  []byte
}

// step asks for the reply that the script has at that index.
func (p *player) step(ctx context.Context, index int, mode turn.HistoryMode) error {
	p.reply, p.body = p.script.messages[index], nil
	if said := p.script.messages[index-1].Timestamp; said > 0 {
		p.locked(func() { p.now = time.UnixMilli(said) })
	}
	_, err := p.host.Chat(ctx, p.request(index, mode), handlers.Client{})
	if failure := p.finish(nil); failure != nil {
		return failure
	}
	step := measure.Step{Everything: p.script.everything[:1+index], Reply: p.reply}
	switch refusal, refused := errors.AsType[*turn.Refusal](err); {
	case refused && (refusal.Code == turn.CodeOverflow || refusal.Code == turn.CodeTooLarge):
		p.stored = 0
	case err != nil:
		return err
	default:
		p.stored = index + 1
		body := engine.JSON(p.body)
		if step.Prompt, err = p.decoder.decode(body.Get("tools"), slices.Collect(body.Get("messages").Elements())); err != nil {
			return err
		}
	}
	p.locked(func() { p.meter.Add(step) })
	return nil
}

func (p *player) request(index int, mode turn.HistoryMode) turn.Request {
	from := p.stored
	if from == 0 || mode == turn.HistoryFull {
		from, mode = 0, turn.HistoryFull
	}
	req := chat.API.Compose(unnamedModel, "", 0, nil)
	req.Tools, req.Messages = p.script.tools, slices.Clone(p.script.messages[from:index])
	for i := range req.Messages {
		req.Indexes = append(req.Indexes, i)
	}
	return turn.Request{Name: p.name, Chat: req, History: mode}
}

func (*player) Discover(context.Context, string) {}

func (*player) Learn(string, turn.Lesson) {}

func (p *player) Describe(string) turn.Model {
	return turn.Model{Limits: p.limits, Listed: true, Capabilities: capabilities}
}

// Complete gives a step its recorded reply. Any other call gets a placeholder, and is charged for.
func (p *player) Complete(_ context.Context, _ turn.Target, call wire.Call) (wire.Reply, error) {
	if call.Client != nil {
		p.body = call.Body
		return wire.Reply{Message: p.reply, FinishReason: "stop"}, nil
	}
	request, problem := chat.API.Parse(engine.JSON(call.Body), len(call.Body))
	if problem != nil {
		return wire.Reply{}, wire.Failf(wire.KindRefused, "%v", problem)
	}
	input := 0
	for _, text := range chat.API.SystemTexts(request.System) {
		input += tokens.Text(text)
	}
	for _, m := range request.Messages {
		input += tokens.Message(m)
	}
	most := p.limits.Window / 16
	if request.MaxOutput > 0 {
		most = min(most, request.MaxOutput/2)
	}
	text := placeholder(call.Body, most)
	p.locked(func() { p.meter.AddAside(input, tokens.Text(text)) })
	return replyOf(text, events.Usage{}), nil
}
