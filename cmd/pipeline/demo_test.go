package main

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
)

func TestTheDemoCallsNoUpstreamAndAddsNothingTwice(t *testing.T) {
	t.Parallel()
	model := testmodel.Start(t, testmodel.Config{})
	flags := []string{"--demo", "--data", t.TempDir(), "--upstream", model.URL}
	first := startServe(t, flags...)
	// Notes of the engine's progress are left out: they are written at their own pace.
	conversation := []string{"step.admitted", "prompt.planned", "turn.committed", "compaction.recorded"}
	before := first.Session("demo/upgrade").Events(conversation...)
	assert.EqualValues(t, 2, first.Session("demo/upgrade").State().Get("compactions").Int())
	first.stop(syscall.SIGTERM)

	assert.Equal(t, before, startServe(t, flags...).Session("demo/upgrade").Events(conversation...))
	assert.Empty(t, model.Calls())
}

func TestTheDemoLeavesTheUsualDataFolderAlone(t *testing.T) {
	t.Parallel()
	usual := filepath.Join(t.TempDir(), "usual")
	p := startServeWith(t, []string{"PIPELINE_DATA=" + usual, "TMPDIR=" + t.TempDir()}, "--demo")
	scratch := p.await(`data +(.+)\n`, 1)[1]
	assert.DirExists(t, scratch)
	p.stop(syscall.SIGTERM)
	assert.NoDirExists(t, scratch)
	assert.NoDirExists(t, usual)
}
