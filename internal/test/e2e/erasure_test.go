package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/archive"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// filesWith lists the files of the nodes' data folders that hold any of the texts.
func filesWith(t *testing.T, nodes []*tn.Gateway, texts ...string) (found []string) {
	for _, g := range nodes {
		files, err := archive.Search(g.Data, texts...)
		require.NoError(t, err)
		found = append(found, files...)
	}
	return found
}

func requireOnDisk(t *testing.T, g *tn.Gateway, texts ...string) {
	t.Helper()
	for _, text := range texts {
		require.NotEmpty(t, filesWith(t, []*tn.Gateway{g}, text), text)
	}
}

func awaitErasure(t *testing.T, nodes []*tn.Gateway, texts ...string) {
	t.Helper()
	var found []string
	defer func() { assert.Empty(t, found) }()
	nodes[0].Eventually("no file holds the session", func() bool {
		time.Sleep(200 * time.Millisecond)
		found = filesWith(t, nodes, texts...)
		return len(found) == 0
	})
}

func folderBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // files come and go
		}
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			total += info.Size()
		}
		return nil
	})
	return total
}

// doomed is what must not outlast the session that fillDoomed makes.
var doomed = []string{"doomed-key", "doomed words", "doomed bulk"}

// fillDoomed gives a session two forks, and a neighbour that fills most of its block files, so
// that JetStream has no cause to rewrite them.
func fillDoomed(g *tn.Gateway) (doomedSession tn.Session, others map[string][]string) {
	s, neighbour := g.Session("doomed-key"), g.Session("neighbour")
	s.Say("shared words")
	s.Post("/fork", tn.Object{"sessionKey": "copy"}).OK()
	child := s.Post("/subagents", tn.Object{"childSessionKey": "fork", "contextMode": "fork"}).OK().Get("id").Str
	s.Post("/subagents/"+child+"/start", nil).OK()
	for i := range 3 {
		neighbour.Say(fmt.Sprint("kept words ", i))
		s.Keyed(fmt.Sprint("k", i)).Say(fmt.Sprint("doomed words ", i))
	}
	neighbour.Commit("large", tn.User(tn.Noise(0, 600_000)), tn.Assistant("ok")).OK()
	s.Commit("large", tn.User(strings.Repeat("doomed bulk ", 50_000)), tn.Assistant("ok")).OK()
	others = map[string][]string{}
	for _, key := range []string{"copy", "fork", "neighbour"} {
		others[key] = g.Session(key).Texts()
	}
	return s, others
}

func requireWhole(t *testing.T, g *tn.Gateway, others map[string][]string) {
	t.Helper()
	for key, texts := range others {
		require.NotEmpty(t, texts)
		require.Equal(t, texts, g.Session(key).Texts(), key)
	}
	requireVerified(&g.Client)
}

// restartFromBlocks has JetStream check every record, and the projections read each one.
func restartFromBlocks(t *testing.T, g *tn.Gateway) {
	g.Stop()
	indexes, err := filepath.Glob(filepath.Join(g.Data, "jetstream/*/*/*/msgs/index.db"))
	require.NoError(t, err)
	for _, path := range append(indexes, filepath.Join(g.Data, "projections")) {
		require.NoError(t, os.RemoveAll(path))
	}
	g.Restart()
}

func TestADeletedSessionIsInNoFile(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	nodes := []*tn.Gateway{g}
	s, others := fillDoomed(g)
	requireOnDisk(t, g, doomed...)
	assert.Equal(t, s.Key, g.Session("fork").State().Get("parentKey").Str)
	require.NoError(t, os.MkdirAll(filepath.Join(g.Data, "run"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(g.Data, "run/gateway.log"), []byte("the model refused: doomed words"), 0o600))

	g.Do(http.MethodDelete, s.Path(""), nil).OK()
	awaitErasure(t, nodes, doomed...)
	requireWhole(t, g, others)
	assert.False(t, g.Session("fork").State().Get("parentKey").Exists())
	s.Keyed("k0").Chat(tn.User("doomed words 0")).Refused(http.StatusGone)

	s.Say("a new life")
	others[s.Key] = s.Texts()
	restartFromBlocks(t, g)
	requireWhole(t, g, others)
}

func TestAnExpiredSessionIsErasedAfterAStopThatCameFirst(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	s, _ := fillDoomed(g)
	requireOnDisk(t, g, doomed...)
	g.Restart("--retention=1s")
	g.Eventually("the session has expired", func() bool { return g.Do(http.MethodGet, s.Path(""), nil).Status == http.StatusNotFound })
	g.Restart()
	awaitErasure(t, []*tn.Gateway{g}, doomed...)
	requireVerified(&g.Client)
}

func TestADeletedSessionIsInNoFileOfACluster(t *testing.T) {
	if testing.Short() {
		t.Skip("it restarts every node")
	}
	t.Parallel()
	nodes := tn.StartCluster(t, tn.Options{})
	s, others := fillDoomed(nodes[0])
	for i := range nodes {
		nodes[0].Eventually("each node has the session", func() bool { return len(filesWith(t, nodes[i:i+1], "doomed bulk")) > 1 })
	}
	nodes[2].Stop()
	nodes[0].Eventually("the session is deleted", func() bool {
		status := nodes[0].Do(http.MethodDelete, s.Path(""), nil).Status
		return status == http.StatusOK || status == http.StatusNotFound
	})
	// A node that stops takes the snapshots that would otherwise come within three minutes. The
	// third then finds that the others have dropped the deletion from their replication logs.
	nodes[0].Restart()
	nodes[1].Restart()
	nodes[2].Restart()
	awaitErasure(t, nodes, doomed...)
	for _, g := range nodes {
		requireWhole(t, g, others)
	}
}

func TestSpaceComesBackWhenNearlyEverythingIsDeleted(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes 40 MB")
	}
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	const sessions = 100
	for i := range sessions {
		g.Session(fmt.Sprint("s", i)).Commit("k", tn.User(tn.Noise(i, 500_000)), tn.Assistant("ok")).OK()
	}
	kept := map[string][]string{"s50": g.Session("s50").Texts()}
	views := filepath.Join(g.Data, "projections")
	g.Eventually("the projections are written", func() bool { return folderBytes(views) > 36e6 })
	for i := range sessions {
		if i != 50 {
			g.Do(http.MethodDelete, g.Session(fmt.Sprint("s", i)).Path(""), nil).OK()
		}
	}
	// JetStream does not shrink the block file that it is writing, which has up to 8 MiB.
	g.Eventually("the space is back", func() bool { return folderBytes(views) < 3e6 && folderBytes(g.Data) < 12e6 })
	requireWhole(t, g, kept)
}

func TestATombstoneDependsOnNoMessage(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	var tombstones []events.Frame
	for _, answer := range []string{"yes", "no"} {
		s := g.Session(answer)
		s.Keyed("k").Say(answer)
		s.Commit("h", tn.User(answer), tn.Assistant("ok")).OK()
		g.Do(http.MethodDelete, s.Path(""), nil).OK()
	}
	g.Stop()
	block, err := os.ReadFile(filepath.Join(g.Data, "jetstream/LOG/streams/PIPELINE_LOG/msgs/1.blk"))
	require.NoError(t, err)
	for _, text := range regexp.MustCompile(`\{"v":[^{]*\{"id":"\w+","type":"session.deleted".*?\}\}\]\}`).FindAll(block, -1) {
		frame, err := events.Record{Data: text}.Decode()
		require.NoError(t, err)
		assert.Empty(t, frame.Prev)
		tombstones = append(tombstones, frame)
	}
	require.Len(t, tombstones, 2)
	assert.Equal(t, tombstones[0].Events[0].Data, tombstones[1].Events[0].Data)
}

func TestWhatFormat1LeftOfADeletedSessionIsErased(t *testing.T) {
	t.Parallel()
	dir := format1.dataFolder(t)
	nodes := []*tn.Gateway{{Data: dir}}
	remains := []string{"Forget this.", `"key":"gone"`}
	block, err := os.ReadFile(filepath.Join(dir, "jetstream/LOG/streams/PIPELINE_LOG/msgs/1.blk"))
	require.NoError(t, err)
	hashOfMessage := string(regexp.MustCompile(`"retired":\["([\w-]+)"`).FindSubmatch(block)[1])
	for _, text := range remains {
		require.NotEmpty(t, filesWith(t, nodes, text))
	}

	g := tn.StartAlone(t, tn.Options{Flags: []string{"--data", dir}})
	nodes[0].Client = g.Client
	awaitErasure(t, nodes, remains...)
	g.Session("gone").Keyed("late").Chat(tn.User("Forget this.")).Refused(http.StatusGone)
	require.NoError(t, g.Node.RenewOldTombstones(t.Context()))
	awaitErasure(t, nodes, hashOfMessage)
	requireVerified(&g.Client)
	format1.requireAnswers(t, g, "")
}

// delegate sends a sub-agent's request on its parent's key, and returns the session that it gets.
func delegate(g *tn.Gateway, s tn.Session, agent, text string) tn.Session {
	s.WithHeader("X-Claude-Code-Session-Id", "id").WithHeader("X-Claude-Code-Agent-Id", agent).Say(text)
	return g.Session(s.Key + "/" + agent)
}

func TestTheSubagentsThatAClientSentOnItsKeyAreDeletedWithTheSession(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	// Any engine but legacy is owed calls that name the sub-agents, which the first tombstone keeps.
	g.Do(http.MethodPut, "/api/v1/slots/contextEngine", tn.Object{"id": "recall"}).OK()
	s := g.Session("doomed-key")
	s.Say("doomed words")
	s.Post("/subagents", tn.Object{"childSessionKey": "running", "start": true}).OK()
	require.Len(t, delegate(g, s, "a", "doomed words of a sub-agent").Texts(), 2)
	g.Do(http.MethodDelete, delegate(g, s, "b", "doomed words, deleted first").Path(""), nil).OK()
	requireOnDisk(t, g, "doomed-key", "doomed words of a sub-agent")
	g.Do(http.MethodDelete, s.Path(""), nil).OK()
	awaitErasure(t, []*tn.Gateway{g}, doomed...)
	requireVerified(&g.Client)
}

func TestADeletionSparesSessionsThatOnlyHaveAKeyUnderItsOwn(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("parent")
	s.Say("hello")
	s.Post("/subagents", tn.Object{"childSessionKey": "parent/named", "start": true}).OK()
	named, reused := g.Session("parent/named"), delegate(g, s, "a", "first life")
	g.Do(http.MethodDelete, reused.Path(""), nil).OK()
	named.Say("kept")
	reused.Say("kept")
	g.Do(http.MethodDelete, s.Path(""), nil).OK()
	assert.Len(t, named.Texts(), 2)
	assert.Len(t, reused.Texts(), 2)
}
