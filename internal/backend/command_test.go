//go:build unix

package backend

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/text"
)

func script(t *testing.T, text string) CommandConfig {
	return CommandConfig{Args: []string{"sh", "-c", text}, Dir: t.TempDir(), Timeout: time.Minute, MaxOutputBytes: 1 << 20, MaxProcesses: 1}
}

func prompted(text string) wire.Call {
	return wire.Call{Body: []byte(`{"model":"m","prompt":` + quote(text) + `}`), Client: &wire.Request{API: chat.API}}
}

func replyText(reply wire.Reply) string {
	return reply.Message.Text()
}

func TestACommandGetsItsPromptAsInputAndNoneOfTheGatewaysVariables(t *testing.T) {
	t.Setenv("PIPELINE_KEY_A", "secret")
	cfg := script(t, `cat; printf '%s|%s' "$PIPELINE_KEY_A" "$OWN"`)
	cfg.Env = []string{"OWN=mine"}
	prompt := "$(touch ran); `touch ran`\x00" + strings.Repeat("大", 100_000)
	reply, err := NewCommand("agent", cfg).Complete(t.Context(), prompted(prompt))
	require.NoError(t, err)
	assert.True(t, replyText(reply) == prompt+"|mine", "the reply differs")
	assert.NoFileExists(t, filepath.Join(cfg.Dir, "ran"))
}

func TestACommandsOutputIsNeverSplitInsideACharacter(t *testing.T) {
	t.Parallel()
	for maxBytes, want := range map[int]string{100: "a大\uFFFD😀\uFFFD", 7: "a大\uFFFD"} {
		var streamed strings.Builder
		reply := text.NewReply("m", maxBytes, wire.NewOutlet(wire.Call{Client: &wire.Request{API: chat.API}, Relay: func(e wire.Event, _ string) error {
			streamed.WriteString(gjson.Get(e.Data, "choices.0.delta.content").Str)
			return nil
		}}, nil))
		for _, b := range []byte("a大\xff😀\xe5\xa4") {
			if _, err := reply.Write([]byte{b}); err != nil {
				break
			}
		}
		whole, err := reply.Finish("stop")
		require.NoError(t, err)
		assert.Equal(t, []string{want, want}, []string{streamed.String(), replyText(whole)})
		assert.Len(t, chunksOf(t, whole.Held), 1)
	}
}

func TestACommandsFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`yes noise | head -n 50000 >&2; echo "bad key $AGENT_KEY" >&2; exit 3`: `agent failed \(exit status 3\): .*noise bad key \[redacted\]$`,
		`echo half; kill -9 $$`: `signal: killed`,
		`echo log in first >&2`: `wrote no reply: log in first`,
	} {
		cfg := script(t, text)
		cfg.Env = []string{"AGENT_KEY=sk-0123456789"}
		_, err := NewCommand("agent", cfg).Complete(t.Context(), prompted(strings.Repeat("unread ", 50_000)))
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
		assert.Less(t, len(err.Error()), 1200)
	}
	missing := script(t, "")
	missing.Args = []string{"./absent"}
	_, err := NewCommand("agent", missing).Complete(t.Context(), prompted("hi"))
	assert.ErrorContains(t, err, "no such file")
	assert.ErrorContains(t, NewCommand("agent", missing).Probe(t.Context()), "absent")
}

func TestACommandsWholeProcessGroupEndsWithItsCall(t *testing.T) {
	t.Parallel()
	// The child ignores SIGTERM, and holds a FIFO open for as long as it lives.
	const parent = `exec 3>alive; (trap '' TERM; exec sleep 100 2>/dev/null) & echo started; `
	gone := errors.New("the client has gone")
	for name, rest := range map[string]string{"exit": "", "cancel": "wait", "relay": "wait", "timeout": "trap '' TERM; wait", "cap": "yes"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg, req := script(t, parent+rest), prompted("hi")
			if cfg.MaxOutputBytes = 100; name == "timeout" {
				cfg.Timeout = time.Second
			}
			fifo := filepath.Join(cfg.Dir, "alive")
			require.NoError(t, syscall.Mkfifo(fifo, 0o600))
			alive, err := os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			require.NoError(t, err)
			defer alive.Close()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			req.Relay = func(wire.Event, string) error {
				if name == "cancel" {
					cancel()
				}
				return map[string]error{"relay": gone}[name]
			}
			reply, err := NewCommand("agent", cfg).Complete(ctx, req)
			switch name {
			case "exit", "cap":
				require.NoError(t, err)
				assert.Equal(t, map[string]string{"exit": "stop", "cap": "length"}[name], reply.FinishReason)
				assert.Len(t, replyText(reply), map[string]int{"exit": len("started\n"), "cap": 100}[name])
			case "timeout":
				require.ErrorContains(t, err, "within its timeout of 1s")
				failure, _ := errors.AsType[*wire.Failure](err)
				assert.Equal(t, http.StatusGatewayTimeout, failure.Status)
			default:
				assert.ErrorIs(t, err, map[string]error{"cancel": context.Canceled, "relay": gone}[name])
			}
			_ = alive.SetReadDeadline(time.Now().Add(20 * time.Second)) // not every system has one for a FIFO
			_, err = io.ReadAll(alive)
			assert.NoError(t, err, "the child is still running")
		})
	}
}

func TestCommandsWaitForAPlace(t *testing.T) {
	t.Parallel()
	c := NewCommand("agent", script(t, `mkdir running || exit 1; sleep 0.02; rmdir running; echo done`))
	errs := make(chan error)
	for range 5 {
		go func() {
			_, err := c.Complete(t.Context(), prompted("hi"))
			errs <- err
		}()
	}
	for range 5 {
		assert.NoError(t, <-errs)
	}
}
