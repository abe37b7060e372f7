package e2e

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

var writeFormat = flag.Bool("write-format", false, "write the fixtures of this build's format, which must not be released yet")

// TestWriteTheFixturesOfThisFormat has the real program write every type of event. It leaves no turn
// open and no sub-agent running, since a sweeper would end those when the fixtures are opened.
func TestWriteTheFixturesOfThisFormat(t *testing.T) {
	if !*writeFormat {
		t.Skip("it needs -write-format")
	}
	w := startFixtureWriter(t)
	orders := w.Session("orders")
	w.talkInEachAPI(orders)
	w.editTheContext(orders)
	w.useAnEngine(orders)
	orders.Say("Remember order 7, which is late.")
	w.resendHistories()
	w.copySessions(orders)
	w.Session("large").Commit("k", tn.User(strings.Repeat("A large body. ", 40_000)), tn.Assistant("ok")).OK()
	w.Session("orders").WithHeader("X-Tenant", "acme").Say("Another tenant's orders.")
	w.deleteSessions()

	answers, backup := w.answers(), w.Do(http.MethodGet, adminAPI+"backup", nil).OK().Body
	for _, name := range events.Types() {
		assert.True(t, strings.Contains(backup, `"type":"`+name+`"`), "no session has %s", name)
	}
	export := fetch(w.Gateway, orders.Path("/export")).OK().Body
	requireVerified(&w.Client)
	w.stop()
	require.False(t, t.Failed())

	dir := filepath.Join("testdata", fmt.Sprint("format-", events.FormatVersion))
	require.NoError(t, os.MkdirAll(dir, 0o750))
	for name, content := range map[string]string{
		"answers.sha256": answers, "export.jsonl": export, "backup.gz": gzipped(t, backup), "data.tar.gz": gzipped(t, w.archiveFolder()),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

// fixtureWriter is the real program, with a model for each API. Its Gateway has no Node.
type fixtureWriter struct {
	*tn.Gateway
	claude, gpt *testmodel.Model
	busURL      string
	stop        func()
}

func startFixtureWriter(t *testing.T) *fixtureWriter {
	w := &fixtureWriter{
		Gateway: &tn.Gateway{Client: tn.Client{T: t}, Data: t.TempDir(), Model: testmodel.Start(t, testmodel.Config{AnyOrder: true})},
		claude:  testmodel.Start(t, testmodel.Config{API: "anthropic"}), gpt: testmodel.Start(t, testmodel.Config{API: "responses"}),
	}
	config := withConfigFile(t, fmt.Sprintf(`
backends:
  chat: {api: openai, url: %q}
  anthropic: {api: anthropic, url: %q}
  responses: {api: responses, url: %q}
models:
  test: {backend: chat}
  small: {backend: chat, context-window: 4000}
  claude: {backend: anthropic}
  gpt: {backend: responses}
`, w.Model.URL, w.claude.URL, w.gpt.URL))
	binary := filepath.Join(t.TempDir(), "pipeline.exe")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../../cmd/pipeline").CombinedOutput()
	require.NoError(t, err, string(built))

	var output tn.Buffer
	cmd := exec.CommandContext(t.Context(), binary, "serve", config, "--data", w.Data,
		"--listen=127.0.0.1:0", "--bus-listen=127.0.0.1:0", "--idle-flush=10ms", "--lease-term=3s")
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(t, cmd.Start())
	w.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(os.Interrupt) // a test that has failed has killed it
		if err := cmd.Wait(); !t.Failed() {
			require.NoError(t, err, output.String())
		}
	})
	t.Cleanup(w.stop)
	var urls []string
	w.Eventually("it listens", func() bool {
		urls = regexp.MustCompile(`(?s)listening on (\S+)\n.*?bus +(\S+)\n`).FindStringSubmatch(output.String())
		return urls != nil
	})
	w.URL, w.busURL = urls[1], urls[2]
	return w
}

func (w *fixtureWriter) talkInEachAPI(s tn.Session) {
	scriptTurns(w.Gateway, testmodel.Response{Text: "Reply 1."}, testmodel.Response{Status: http.StatusBadRequest})
	s.Keyed("first").Say("Hello, 你好.")
	s.Chat(tn.User("This call fails.")).Refused(http.StatusBadRequest)
	s.Chat(picture('a', 100)).OK()
	toolLoop(w.Gateway, offering(s, "read").With("stream", false), "Read the orders.", 1, 5)
	base := "/s/" + s.Key + "/v1/"
	for _, model := range []string{"claude", "test"} { // the same API on both sides, and another
		w.Do(http.MethodPost, base+"messages", `{"model":"`+model+`","max_tokens":99,"stream":true,"system":"Be brief.",
			"tools":[{"name":"read","input_schema":{"type":"object"}}],"messages":[{"role":"user","content":[
			{"type":"text","text":"In Messages, to `+model+`.","cache_control":{"type":"ephemeral"}}]}]}`).OK()
	}
	offering(s, "read").With("model", "gpt").Say("In chat, to gpt.")
	id := w.Do(http.MethodPost, base+"responses", tn.Object{"model": "gpt", "instructions": "Be brief.", "input": "In Responses."}).OK().Get("id").Str
	w.Do(http.MethodPost, base+"responses", tn.Object{"model": "gpt", "previous_response_id": id, "input": "Go on."}).OK()

	// An open turn that outgrows its window.
	toolLoop(w.Gateway, offering(w.Session("pruned"), "read").With("model", "small"), "Read them all.", 4, 1200)
}

func (w *fixtureWriter) editTheContext(s tn.Session) {
	s.Commit("host", tn.User("A host's turn."), tn.Assistant("Its reply.")).OK()
	w.Do(http.MethodPut, s.Path("/pins/"+w.List(s.Path("/messages"))[0].Get("id").Str), nil).OK()
	summary := newLatch()
	scriptSummaries(w.Gateway, summary.hold)
	s.Post("/compact", tn.Object{"model": "test", "background": true})
	w.Eventually("the lease is renewed", func() bool { return len(s.Events("lease.renewed")) > 0 })
	summary.open()
	w.Eventually("the lease is released", func() bool { return len(s.Events("lease.released")) > 0 })
	s.Say("After a summary.")
	s.Post("/uncompact", nil).OK()
	s.Say("/compact")
}

func (w *fixtureWriter) useAnEngine(s tn.Session) {
	e := withLookup()
	stop := connect(w.Gateway, e, w.busURL)
	chooseEngine(s, e.info.ID).OK()
	scriptTurns(w.Gateway, lookingUp("Let me see.", "h1"), lookingUp("Both.", "h2", "c9"))
	answerCalls(offering(s, "read"), offering(s, "read").Say("Look it up."), 5)
	settle(s)

	s.Commit("claims", tn.User("A host's turn, for an engine."), tn.Assistant("ok")).OK()
	settle(s)

	e.on("maintain", func(ctx context.Context, call recorded, _ any) error {
		e.on("maintain", nil)
		first := w.List(s.Path("/messages"))[1].Get("id").Str
		_, err := call.Runtime.RewriteTranscriptEntries(ctx, engine.RewriteRequest{Replacements: []engine.Replacement{
			{EntryID: first, Message: engine.NewMessage(engine.RoleAssistant, "Reply 1, rewritten.")},
		}})
		return err
	})
	s.Say("Rewrite something.")
	settle(s)
	e.on("compact", answering(engine.CompactResult{OK: true, Reason: "there is no need"}))
	s.Post("/compact", nil).OK()
	messages := w.List(s.Path("/messages"))
	e.on("compact", answering(engine.CompactResult{OK: true, Compacted: true, Result: &engine.Compaction{
		Summary: "The engine's summary.", FirstKeptEntryID: messages[len(messages)-2].Get("id").Str, SessionID: "successor",
	}}))
	s.Post("/compact", nil).OK()

	child := s.Post("/subagents", tn.Object{"childSessionKey": "helper", "contextMode": "fork"}).OK().Get("id").Str
	s.Post("/subagents/"+child+"/start", nil).OK()
	w.Session("helper").Say("A sub-agent's task.")
	s.Post("/subagents/"+child+"/end", tn.Object{"reason": "completed"}).OK()
	w.Eventually("the engine has been told", func() bool { return len(s.Events("notice.settled")) > 0 })

	e.on("assemble", func(context.Context, recorded, any) error { return errors.New("it broke") })
	s.Say("Legacy stands in.")
	_ = stop() // it may have been refused, being in quarantine
	w.Do(http.MethodDelete, "/api/v1/plugins/"+e.info.ID, nil).OK()

	recalling := offering(w.Session("recalling"), "read")
	chooseEngine(recalling, "recall").OK()
	recalling.Say("The port is 8080.")
	recalling.Say("Which port?")
}

func (w *fixtureWriter) resendHistories() {
	c := onAuto(w.Gateway).withTools("read", "write")
	c.say("Fix the bug.")
	c.add(tn.User("<reminder>For one turn.</reminder> Add a test."))
	c.history[2] = tn.User("Add a test.")
	c.say("A reminder has gone.", "And once more.")
	c.send(append(c.history[:2:2], append(c.history[4:], tn.User("The middle has gone."))...)...)
	c.as("Write a title.").withTools("write").request(append(c.history, tn.User("What is this about?"))...).OK()
	c.send(append(c.history[:len(c.history)-2], tn.User("An edit."))...)
	last := c.history[len(c.history)-2:]
	c.send(tn.User("The client's own summary."), last[0], last[1], tn.User("After it."))
	assert.NotZero(w.T, c.State().Get("sideCalls").Int())

	claudeCode := w.Session("agent")
	claudeCode.Say("Delegate this.")
	delegate(w.Gateway, claudeCode, "a", "The delegated task.")
}

func (w *fixtureWriter) copySessions(s tn.Session) {
	s.Post("/fork", tn.Object{"sessionKey": "fork"}).OK()
	w.Session("fork").Say("In a fork.")
	w.Session("copy").Post("/import", fetch(w.Gateway, w.Session("recalling").Path("/export")).OK().Body).OK()
	w.Session("imported").Post("/import", []any{tn.System("Set aside."), tn.User("Imported."), tn.Assistant("Yes.")}).OK()
	w.Session("imported").Say("After an import.")
}

func (w *fixtureWriter) deleteSessions() {
	gone := w.Session("gone")
	gone.Commit("shared", tn.User("A fork keeps this."), tn.Assistant("ok")).OK()
	gone.Post("/fork", tn.Object{"sessionKey": "orphan"}).OK()
	w.Session("orphan").Say("My parent goes.")
	gone.Keyed("late").Say("Forget this.")
	w.Do(http.MethodDelete, gone.Path(""), nil).OK()
}

// answers lists each transcript and prompt as [storedFormat.requireAnswers] reads them. It holds the
// prompts against what the models got, so the list does not rest on the gateway's word.
func (w *fixtureWriter) answers() string {
	sent := map[string]bool{}
	for _, model := range []*testmodel.Model{w.Model, w.claude, w.gpt} {
		for _, call := range model.Calls() {
			require.Empty(w.T, call.Rejected)
			sent[string(call.Body)] = strings.Contains(string(call.Body), "Forget this.")
		}
	}
	var list strings.Builder
	for _, tenant := range []string{"", "acme"} {
		get := func(route string) tn.Response { return fetch(w.Gateway, route, "X-Tenant", tenant).OK() }
		note := func(route string) string {
			body := get(route).Body
			fmt.Fprintln(&list, strings.TrimSpace(fmt.Sprintf("%x  %s  %s", sha256.Sum256([]byte(body)), route, tenant)))
			return body
		}
		for _, key := range get("/api/v1/sessions").Get("data.#.key").Array() {
			s := w.Session(key.Str)
			note(s.Path("/messages"))
			for _, id := range get(s.Path("/prompts")).Get("data.#.id").Array() {
				body := note(s.Path("/prompts/" + id.Str))
				require.Contains(w.T, sent, body)
				sent[body] = true
			}
		}
	}
	for body, accountedFor := range sent {
		assert.True(w.T, accountedFor, "no session has the prompt %s", body)
	}
	return list.String()
}

// archiveFolder leaves out the reserve, which is a megabyte of noise that a start makes again.
func (w *fixtureWriter) archiveFolder() string {
	require.NoError(w.T, os.Remove(filepath.Join(w.Data, "reserve")))
	var archived strings.Builder
	files := tar.NewWriter(&archived)
	require.NoError(w.T, errors.Join(files.AddFS(os.DirFS(w.Data)), files.Close()))
	return archived.String()
}
