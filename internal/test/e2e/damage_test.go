package e2e

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/compress"
	"github.com/turnpipe/turnpipe/internal/node"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	middleFrame = `"second"`
	lastFrame   = `"entry.pinned"`
	// One flipped bit can be put back, and two cannot.
	oneBit, twoBits = 1, 3
)

func firstBlock(t *testing.T, data, stream string) string {
	blocks, _ := filepath.Glob(filepath.Join(data, "jetstream/*/streams", stream, "msgs/1.blk"))
	require.Len(t, blocks, 1)
	return blocks[0]
}

// flip changes bits in the file's last pack that holds the text.
func flip(t *testing.T, path, text string, bits byte) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	at := tn.PackWith(content, text)
	require.NotEqual(t, -1, at)
	_, err = file.WriteAt([]byte{content[at] ^ bits}, int64(at))
	require.NoError(t, err)
}

// findings returns the kind and key of each thing that verify reports.
func findings(g *tn.Gateway) (all []string) {
	for _, f := range adminJob(&g.Client, "verify", nil).Get("findings").Array() {
		all = append(all, strings.TrimSpace(f.Get("kind").Str+" "+f.Get("key").Str))
	}
	return all
}

// mishap is damage to the session "s" while its gateway is stopped.
type mishap struct {
	text string
	bits byte
	// later has another session written after it, and forget deletes the projections.
	later, forget, crashed bool
	// whole says that all of the transcript is still to be had.
	whole bool
}

func (m mishap) prepare(g *tn.Gateway) {
	s := g.Session("s")
	g.Session("other").Commit("1", tn.User("early"), tn.Assistant("ok")).OK()
	s.Commit("1", tn.User("first"), tn.Assistant("ok")).OK()
	s.Commit("2", tn.User("second"), tn.Assistant("ok")).OK()
	g.Do(http.MethodPut, s.Path("/pins/"+g.List(s.Path("/messages"))[0].Get("id").Str), nil).OK()
	if m.later {
		g.Session("later").Commit("1", tn.User("late"), tn.Assistant("ok")).OK()
	}
	g.List("/api/v1/sessions") // the projections catch up
	g.Stop()
}

func (m mishap) strike(t *testing.T, g *tn.Gateway, store string) {
	block := firstBlock(t, store, "PIPELINE_LOG")
	flip(t, block, m.text, m.bits)
	if m.forget {
		require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "projections")))
	}
	if m.crashed {
		require.NoError(t, os.Remove(filepath.Join(filepath.Dir(block), "index.db")))
	}
}

// checkServing returns with the session refused, unless nothing of it is lost.
func (m mishap) checkServing(t *testing.T, g *tn.Gateway) {
	s := g.Session("s")
	assert.Len(t, g.Session("other").Texts(), 2)
	if m.whole {
		assert.Equal(t, []string{"first", "ok", "second", "ok"}, s.Texts())
		return
	}
	assert.NotEqual(t, http.StatusOK, fetch(g, s.Path("/messages")).Status)
	adminJob(&g.Client, "rebuild", nil)
	assert.NotEqual(t, http.StatusOK, fetch(g, s.Path("/messages")).Status)
}

func deleteAndReuse(t *testing.T, g *tn.Gateway) {
	s := g.Session("s")
	g.Do(http.MethodDelete, s.Path(""), nil).OK()
	fetch(g, s.Path("/messages")).Refused(http.StatusNotFound)
	s.Commit("3", tn.User("anew"), tn.Assistant("ok")).OK()
	adminJob(&g.Client, "rebuild", nil)
	assert.Equal(t, []string{"anew", "ok"}, s.Texts())
}

func needsOwnDeployment(t *testing.T) {
	if !tn.Alone() {
		t.Skip("it needs a deployment of its own making")
	}
	t.Parallel()
}

func TestDamageToAFrameIsReportedUntilItsSessionIsDeleted(t *testing.T) {
	needsOwnDeployment(t)
	for name, m := range map[string]mishap{
		"one bit":                      {text: middleFrame, bits: oneBit, later: true, forget: true, crashed: true, whole: true},
		"one bit of the stream's last": {text: lastFrame, bits: oneBit, forget: true, whole: true},
		"a middle frame":               {text: middleFrame, bits: twoBits, later: true, whole: true},
		"a middle frame, a crash, no projections":  {text: middleFrame, bits: twoBits, later: true, forget: true, crashed: true},
		"a session's last, no projections":         {text: lastFrame, bits: twoBits, later: true, forget: true},
		"the stream's last, crash, no projections": {text: lastFrame, bits: twoBits, forget: true, crashed: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, want := sharded(t, 1), "session_damaged s"
			if m.bits == oneBit {
				want = "record_repaired s"
			}
			m.prepare(g)
			m.strike(t, g, g.Data)
			for range 2 {
				g.Restart()
				assert.Equal(t, []string{want}, findings(g))
			}
			if m.checkServing(t, g); m.later {
				assert.Len(t, g.Session("later").Texts(), 2)
			}
			deleteAndReuse(t, g)
			assert.Empty(t, findings(g))
		})
	}
}

func TestDamageToALargeBodyStopsItsSession(t *testing.T) {
	needsOwnDeployment(t)
	g := sharded(t, 1)
	g.Session("s").Commit("1", tn.User("first"), tn.Assistant("ok")).OK()
	g.Session("s").Commit("2", tn.User("needle "+tn.Noise(0, 600<<10)), tn.Assistant("ok")).OK()
	g.Stop()
	flip(t, firstBlock(t, g.Data, "OBJ_PIPELINE_BODIES"), "needle", twoBits)
	require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "projections")))
	g.Restart()
	assert.Equal(t, []string{"session_damaged s"}, findings(g))
	fetch(g, g.Session("s").Path("/messages")).Refused(http.StatusInternalServerError, "damaged")
	deleteAndReuse(t, g)
	assert.Empty(t, findings(g))
}

func TestDamageWhileANodeRuns(t *testing.T) {
	needsOwnDeployment(t)
	g := sharded(t, 1)
	s := g.Session("s")
	s.Commit("1", tn.User("first"), tn.Assistant("ok")).OK()
	s.Commit("2", tn.User("second"), tn.Assistant("ok")).OK()
	g.Session("other").Commit("1", tn.User("late"), tn.Assistant("ok")).OK()
	flip(t, firstBlock(t, g.Data, "PIPELINE_LOG"), middleFrame, twoBits)
	assert.Contains(t, findings(g), "record_damaged s")
	g.Do(http.MethodDelete, s.Path(""), nil).Refused(http.StatusServiceUnavailable, "restart the gateway")
	g.Restart()
	deleteAndReuse(t, g)
	assert.Empty(t, findings(g))
	assert.Len(t, g.Session("other").Texts(), 2)
}

func TestDamageToASizeIsRepairedBeforeTheRunningServerCutsThere(t *testing.T) {
	needsOwnDeployment(t)
	g := sharded(t, 1)
	g.Session("s").Commit("1", tn.User("first"), tn.Assistant("ok")).OK()
	g.Restart()
	block := firstBlock(t, g.Data, "PIPELINE_LOG")
	content, err := os.ReadFile(block)
	require.NoError(t, err)
	file, err := os.OpenFile(block, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte{content[2] ^ oneBit}, 2)
	require.NoError(t, err)
	g.Eventually("the server reads the block again", func() bool {
		runtime.GC() // it keeps blocks under weak pointers
		fetch(g, g.Session("s").Path("/messages"))
		return strings.Contains(g.Log(), "corrupt record state")
	})
	assert.Equal(t, []string{"record_repaired s"}, findings(g))
	assert.Equal(t, []string{"first", "ok"}, g.Session("s").Texts())
}

func TestDamageThatLeavesNoTraceIsShownByTheMark(t *testing.T) {
	needsOwnDeployment(t)
	for _, forget := range []bool{false, true} {
		g := sharded(t, 1)
		mishap{}.prepare(g)
		block := firstBlock(t, g.Data, "PIPELINE_LOG")
		content, err := os.ReadFile(block)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(block, int64(tn.PackWith(content, middleFrame))))
		require.NoError(t, os.Remove(filepath.Join(filepath.Dir(block), "index.db")))
		if discard := slog.New(slog.DiscardHandler); forget {
			require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "projections")))
			_, err = node.Start(t.Context(), g.Config(), discard)
			require.ErrorContains(t, err, "pipeline salvage")
			_, err = node.Salvage(g.Data, discard)
			require.NoError(t, err)
		}
		for range 2 {
			g.Restart()
			assert.Contains(t, findings(g), "records_cut")
		}
		if !forget {
			fetch(g, g.Session("s").Path("/messages")).Refused(http.StatusInternalServerError, "damaged")
		}
		require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "damaged")))
		g.Restart()
		assert.NotContains(t, findings(g), "records_cut")
	}
}

// Nothing mends an external server's files.
func TestDamageOnAnExternalServer(t *testing.T) {
	needsOwnDeployment(t)
	for name, m := range map[string]mishap{
		"a middle frame":                      {text: middleFrame, whole: true},
		"a middle frame, no projections":      {text: middleFrame, forget: true},
		"a session's last":                    {text: lastFrame, later: true},
		"a session's last, no projections":    {text: lastFrame, later: true, forget: true},
		"the stream's last":                   {text: lastFrame},
		"the stream's last, no projections":   {text: lastFrame, forget: true},
		"a crash, which cuts the block there": {text: middleFrame, crashed: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m.bits = oneBit
			store := t.TempDir()
			flag, stop := serveNATS(t, store)
			g := tn.Start(t, tn.Options{Flags: []string{flag}})
			m.prepare(g)
			stop()
			m.strike(t, g, store)
			flag, _ = serveNATS(t, store)
			g.Restart(flag)
			defer g.Stop()

			assert.Contains(t, findings(g), "session_damaged s")
			if m.checkServing(t, g); m.crashed {
				to := sharded(t, 1)
				adminJob(&to.Client, "restore", fetch(g, adminAPI+"backup").OK().Body)
				fetch(to, g.Session("s").Path("/messages")).Refused(http.StatusInternalServerError, "damaged")
				assert.Equal(t, "s", fetch(to, adminAPI+"doctor").OK().Get("findings.0.key").Str)
			}
			// The tombstone's number is right only if the stream and the session agree on what was lost.
			if deleteAndReuse(t, g); m.crashed || m.forget && m.text == lastFrame {
				assert.Equal(t, []string{"gap"}, findings(g))
				adminJob(&g.Client, "verify?acceptGaps=true", nil)
			}
			assert.Empty(t, findings(g))
		})
	}
}

// serveNATS returns the flag that uses the server.
func serveNATS(t *testing.T, store string) (flag string, stop func()) {
	srv, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: store, NoLog: true, NoSigs: true})
	require.NoError(t, err)
	srv.Start()
	stop = func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	}
	t.Cleanup(stop)
	require.True(t, srv.ReadyForConnections(time.Minute))
	return "--nats-url=" + srv.ClientURL(), stop
}

func TestDamageOnAFollowerIsFoundByItsVerify(t *testing.T) {
	needsOwnDeployment(t)
	nodes := tn.StartCluster(t, tn.Options{})
	nodes[0].Session("s").Commit("1", tn.User("second"), tn.Assistant("ok")).OK()
	leader := fetch(nodes[0], adminAPI+"status").OK().Get("streams.0.leader").Str
	at := (slices.Index([]string{"n0", "n1", "n2"}, leader) + 1) % len(nodes)
	follower := nodes[at]
	block := firstBlock(t, follower.Data, "PIPELINE_LOG")
	follower.Eventually("its copy has the frame", func() bool {
		content, _ := os.ReadFile(block)
		return compress.Holds(content, middleFrame)
	})
	follower.List("/api/v1/sessions") // its projections catch up, and so can name the session
	flip(t, block, middleFrame, twoBits)
	assert.Equal(t, []string{"record_damaged s"}, findings(follower))
	assert.Empty(t, findings(nodes[(at+1)%len(nodes)]))

	follower.Stop()
	_, err := node.Start(t.Context(), follower.Config(), slog.New(slog.DiscardHandler))
	require.ErrorContains(t, err, "aside and start this one again")
	if testing.Short() {
		return // joining again takes seconds
	}
	require.NoError(t, os.RemoveAll(follower.Data))
	follower.Restart()
	follower.Eventually("it has copied the frame", func() bool {
		content, _ := os.ReadFile(block)
		return compress.Holds(content, middleFrame)
	})
	assert.Equal(t, []string{"second", "ok"}, follower.Session("s").Texts())
	assert.Empty(t, findings(follower))
}
