package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/compress"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestTheProvidersKeyGoesNowhereElseEvenWhenItIsEchoed(t *testing.T) {
	t.Parallel()
	const key = "sk-0f9e8d7c6b5a49382716"
	g := tn.Start(t, onTheBus(tn.Options{Model: testmodel.Config{Key: key}, Env: map[string]string{"PIPELINE_UPSTREAM_KEY": key}, Flags: []string{"--keep-recent-tokens=1"}}))
	var answers tn.Buffer
	bus := watchBus(t, g, "")

	s := g.Session("a")
	s.Commit("first", exchanges("old", 3, 100)...).OK()
	failure := strings.ReplaceAll(`{"error":{"message":"bad KEY","type":"KEY","code":"KEY","param":"KEY"}}`, "KEY", key)
	for _, echo := range []testmodel.Response{
		{Status: http.StatusUnauthorized, Body: failure},
		{Status: http.StatusBadGateway, Body: "<p>Bearer " + key + "</p>"},
		{Status: http.StatusOK, Body: failure},
		{Status: http.StatusOK, Body: "data: " + failure + "\n\n", Header: http.Header{"Content-Type": {"text/event-stream"}}},
	} {
		g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return echo })
		for _, r := range []tn.Response{
			s.Chat(tn.User("hi")), s.With("stream", true).Chat(tn.User("hi")),
			g.Do(http.MethodPost, completionsPath, greeting()), s.Post("/compact", tn.Object{"model": "test"}),
		} {
			assert.Contains(t, r.Body, "[redacted]")
			fmt.Fprintln(&answers, r.Header, r.Body)
		}
	}
	g.Model.SetRespond(testmodel.Default)
	s.Say("the last turn")
	for _, path := range []string{s.Path(""), s.Path("/messages"), s.Path("/events"), s.Path("/prompts"), "/api/v1/plugins", "/metrics"} {
		fmt.Fprintln(&answers, fetch(g, path).OK().Body)
	}
	g.Eventually("the bus has carried it all", func() bool { return strings.Contains(bus.String(), "the last turn") })
	g.Stop()

	for place, text := range map[string]string{"bus": bus.String(), "answers": answers.String(), "disk": allFiles(t, g.Data), "log": g.Log(), "prompt": sentText(lastTurnCall(g))} {
		assert.False(t, strings.Contains(text, key), "the key is in the %s", place)
		assert.True(t, place == "log" || place == "prompt" || strings.Contains(text, "[redacted]"), "the error should be readable in the %s", place)
	}
}

// onTheBus selects an engine whose parameters cross the bus. Those of legacy are only lent.
func onTheBus(options tn.Options) tn.Options {
	options.Engines, options.Flags = []engine.Engine{newRecorder()}, append(options.Flags, "--engine=rec")
	return options
}

// watchBus returns all that the bus carries from now on.
func watchBus(t *testing.T, g *tn.Gateway, token string) *tn.Buffer {
	var bus tn.Buffer
	conn, err := nats.Connect(g.Node.BusURL(), nats.Token(token))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	_, err = conn.Subscribe(">", func(msg *nats.Msg) { fmt.Fprintln(&bus, msg.Subject, msg.Header, string(msg.Data)) })
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	return &bus
}

func allFiles(t *testing.T, folder string) string {
	var all strings.Builder
	require.NoError(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all.Write(data)
		for _, content := range compress.Scavenge(data) {
			all.Write(content)
		}
		return err
	}))
	return all.String()
}
