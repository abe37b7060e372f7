package main

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// crashAndDamage returns the data folder of a gateway that was killed, with its log
// changed and without its projections. The sessions "a" and "b" had two turns each, and
// needle is within the second of "a".
func crashAndDamage(t *testing.T, change func(block []byte, needle int) []byte) (data string) {
	data = t.TempDir()
	p := startServe(t, "--data", data)
	for _, turn := range [][2]string{{"a", "one"}, {"b", "one"}, {"a", "needle"}, {"b", "two"}} {
		p.Session(turn[0]).Commit(turn[1], tn.User(turn[1]+"?"), tn.Assistant("ok")).OK()
	}
	p.stop(syscall.SIGKILL)
	path := filepath.Join(data, "jetstream/LOG/streams/PIPELINE_LOG/msgs/1.blk")
	block, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, change(block, tn.PackWith(block, "needle?")), 0o600))
	require.NoError(t, os.RemoveAll(filepath.Join(data, "projections")))
	return data
}

func (p *process) requireFinding(finding string) {
	p.T.Helper()
	stdout, stderr, code := p.verb("verify")
	require.Equal(p.T, 1, code, stdout+stderr)
	require.Contains(p.T, stdout, finding)
}

func TestDamageAfterSIGKILL(t *testing.T) {
	t.Parallel()
	t.Run("a flipped bit is put back and reported", func(t *testing.T) {
		t.Parallel()
		data := crashAndDamage(t, func(block []byte, needle int) []byte { block[needle] ^= 1; return block })
		startServe(t, "--data", data).stop(syscall.SIGKILL)
		p := startServe(t, "--data", data)
		p.requireFinding(`record_repaired: "a"`)
		assert.Equal(t, []string{"one?", "ok", "needle?", "ok"}, p.Session("a").Texts())
		assert.Len(t, p.Session("b").Texts(), 4)
		require.NoError(t, os.RemoveAll(filepath.Join(data, "damaged")))
		p.ok("verify")
	})
	t.Run("a spoilt frame stops its session alone", func(t *testing.T) {
		t.Parallel()
		p := startServe(t, "--data", crashAndDamage(t, func(block []byte, needle int) []byte { copy(block[needle:], "thread"); return block }))
		p.requireFinding(`session_damaged: "a"`)
		p.Do(http.MethodGet, p.Session("a").Path("/messages"), nil).Refused(http.StatusInternalServerError, "damaged")
		assert.Len(t, p.Session("b").Texts(), 4)
	})
	t.Run("a torn write is no damage", func(t *testing.T) {
		t.Parallel()
		p := startServe(t, "--data", crashAndDamage(t, func(block []byte, _ int) []byte { return append(block, block[:100]...) }))
		p.Session("a").Say("more")
		p.ok("verify")
		assert.Len(t, p.Session("b").Texts(), 4)
	})
	t.Run("a loss that is nobody's has to be accepted", func(t *testing.T) {
		t.Parallel()
		data := crashAndDamage(t, func(block []byte, needle int) []byte {
			copy(block[bytes.LastIndex(block[:needle], []byte("pipeline.log.")):], "nobody's")
			return block
		})
		for range 2 {
			_, stderr, code := run(t, "", "serve", "--data", data)
			require.Equal(t, 1, code)
			require.Contains(t, stderr, "pipeline salvage "+data)
		}
		stdout, stderr, _ := run(t, "", "salvage", data)
		require.Contains(t, stdout, "out 1 place", stderr)
		p := startServe(t, "--data", data)
		p.requireFinding("records_cut: ")
		assert.Len(t, p.Session("b").Texts(), 4)
		_, stderr, _ = run(t, "", "salvage", data)
		assert.Contains(t, stderr, "locked by another pipeline")
	})
}
