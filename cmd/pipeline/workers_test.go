package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/legacy"
)

var longText = strings.Repeat("Order ABC-123 is late. ", 200)

// holdSummaries returns a model that refuses the first prompt that ends with "overflow",
// and answers no summary before release is called.
func holdSummaries(t *testing.T) (model *testmodel.Model, asked func() bool, release func()) {
	var overflowed atomic.Bool
	held, release := context.WithCancel(t.Context())
	model = testmodel.Start(t, testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
		if c.Summary {
			<-held.Done()
		} else if c.LastText() == "overflow" && !overflowed.Swap(true) {
			return testmodel.Response{Status: http.StatusBadRequest, Body: `{"error":{"code":"context_length_exceeded","message":"too long"}}`}
		}
		return testmodel.Default(c)
	}})
	return model, func() bool {
		return slices.ContainsFunc(model.Calls(), func(c testmodel.Call) bool { return c.Summary })
	}, release
}

func TestQ4_KillingOneOfTwoWorkersInACallCostsNoTurn(t *testing.T) {
	t.Parallel()
	model, asked, release := holdSummaries(t)
	p := startServe(t, "--upstream", model.URL, "--engine=window")
	first := startWorker(t, "window", p.bus)
	s := p.Session("a")
	for range 4 {
		s.Say(longText)
	}
	reply := make(chan tn.Response, 1)
	go func() { reply <- s.Chat(tn.User("overflow")) }()
	p.Eventually("the only worker has delegated its compaction", asked)
	startWorker(t, "window", p.bus)
	first.stop(syscall.SIGKILL)
	release()

	assertServedBy(t, "window", (<-reply).OK())
	assertServedBy(t, "window", s.Say("next"))
	assert.Len(t, s.Texts(), 12)
	assert.EqualValues(t, 1, s.State().Get("compactions").Int())
	assert.Empty(t, s.Events("engine.failed"))
	p.awaitOneWorker("window")
	assert.NotContains(t, p.output.String(), "quarantined")
}

func TestQ1_KillingEveryWorkerGivesLegacyRepliesUntilOneIsBack(t *testing.T) {
	t.Parallel()
	p := startServe(t, "--engine=window")
	workers := []*process{startWorker(t, "window", p.bus), startWorker(t, "window", p.bus)}
	s := p.Session("a")
	assertServedBy(t, "window", s.Say("zero"))
	for _, worker := range workers {
		worker.stop(syscall.SIGKILL)
	}
	for _, text := range []string{"one", "two", "three"} {
		assertDegraded(t, "window is quarantined.*worker", s.Say(text))
	}
	assert.Regexp(t, `window +contextEngine +yes +quarantined +unmanaged +0 +- +failed in \w+: .*worker`, p.ok("engines", "list"))

	conn, err := nats.Connect(p.bus)
	require.NoError(t, err)
	defer conn.Close()
	calls := make(chan *nats.Msg, 64)
	_, err = conn.ChanSubscribe("pipeline.call.window.*", calls)
	require.NoError(t, errors.Join(err, conn.Flush()))
	startWorker(t, "window", p.bus)
	assertServedBy(t, "window", s.Say("four"))
	require.NoError(t, conn.Flush())
	var order []string
	for len(calls) > 0 {
		switch call := gjson.ParseBytes((<-calls).Data); call.Get("method").Str {
		case "commitTurn":
			order = append(order, call.Get("params.messages.0.message.content").Str)
		case "assemble":
			order = append(order, "assemble")
		}
	}
	// The kill may have come before the first commit's answer, and the last is not waited for.
	assert.Regexp(t, `^(zero )?one two three assemble( four)?$`, strings.Join(order, " "))
	assert.Regexp(t, `window +contextEngine +yes +ready +unmanaged +1 `, p.ok("engines", "list"))
}

// journal is an engine that notes each commit's first text, unless it is broken.
type journal struct {
	legacy.Engine
	broken atomic.Bool
	keys   sync.Map
	texts  tn.Buffer
}

func (*journal) Info() engine.Info {
	return engine.Info{ID: "journal", Name: "Journal", TranscriptSemantics: engine.DurableTurns()}
}

func (j *journal) CommitTurn(_ context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	if j.broken.Load() {
		return engine.CommitTurnResult{}, errors.New("the disk is full")
	}
	if _, seen := j.keys.LoadOrStore(p.AdvancementKey, true); seen {
		return engine.CommitTurnResult{Status: engine.Duplicate}, nil
	}
	_, err := j.texts.Write([]byte(p.Messages[0].Content[0].Text + " "))
	return engine.CommitTurnResult{Status: engine.Committed}, err
}

// inBackground runs a worker in this process until the test ends.
func inBackground(t *testing.T, serve func(context.Context) error) {
	stopped := make(chan error)
	go func() { stopped <- serve(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
}

// startJournal returns a selected journal that has been quarantined, and is owed three turns.
func startJournal(t *testing.T, p *process) *journal {
	j := &journal{}
	inBackground(t, func(ctx context.Context) error {
		return enginebus.Serve(ctx, j, enginebus.Config{URL: p.bus, Logger: slog.New(slog.DiscardHandler)})
	})
	p.awaitOneWorker("journal")
	p.ok("engines", "select", "journal")
	s := p.Session("a")
	s.Say("zero")
	j.await(p, "zero ")
	j.broken.Store(true)
	s.Say("one")
	assertDegraded(t, "commitTurn: the disk is full", s.Say("two"))
	s.Say("three")
	j.broken.Store(false)
	return j
}

func (j *journal) await(p *process, texts string) {
	p.T.Helper()
	p.Eventually("the engine has "+texts, func() bool { return len(j.texts.String()) >= len(texts) })
	assert.Equal(p.T, texts, j.texts.String())
}

func TestT7_OwedCommitsSurviveAKillOfTheGateway(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	p := startServe(t, "--data", data)
	j := startJournal(t, p)
	p.stop(syscall.SIGKILL)
	require.Equal(t, "zero ", j.texts.String())

	p = startServe(t, "--data", data, "--bus-listen", strings.TrimPrefix(p.bus, "nats://"))
	j.await(p, "zero one two three ")
	assertServedBy(t, "journal", p.Session("a").Say("four"))
	j.await(p, "zero one two three four ")
}

func TestQ5_TheReleaseVerbEndsAQuarantine(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	j := startJournal(t, p)
	assert.Regexp(t, `journal .* quarantined .* failed in commitTurn: the disk is full`, p.ok("engines", "list"))
	assert.Regexp(t, `journal .* ready `, p.ok("engines", "release", "journal"))
	assertServedBy(t, "journal", p.Session("a").Say("four"))
	j.await(p, "zero one two three four ")
}

func TestM4_ABackgroundCompactionShowsItsLease(t *testing.T) {
	t.Parallel()
	model, asked, release := holdSummaries(t)
	p := startServe(t, "--upstream", model.URL, "--engine=window")
	startWorker(t, "window", p.bus)
	s := p.Session("a")
	for range 4 {
		s.Say(longText)
	}
	accepted := p.ok("sessions", "compact", "a", "--background")
	p.Eventually("the summary is asked for", asked)
	lease := s.State().Get("leases.0.id").Str
	assert.Contains(t, accepted, "Accepted. The session shows the lease "+lease+" until")
	assert.Regexp(t, "lease +"+lease+" for .* by window", p.ok("sessions", "show", "a"))
	release()
	p.Eventually("the lease is released", func() bool { return !s.State().Get("leases.0").Exists() })
	assert.EqualValues(t, 1, s.State().Get("compactions").Int())
}
