package e2e

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

var historyGauge = regexp.MustCompile(`(?m)^pipeline_resent_history_bytes (.+)$`)

func TestADeletionTakesItsResentHistoriesOutOfMemory(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{Model: testmodel.Config{Respond: echoing}})
	held := func() string { return historyGauge.FindStringSubmatch(fetch(g, "/metrics").OK().Body)[1] }
	resending(g.Session("neighbour")).say("n1", "n2", "n3")
	neighbours := held()
	require.NotEqual(t, "0", neighbours)
	forgotten := func(c *resender) {
		t.Helper()
		require.NotEqual(t, neighbours, held())
		remove(c.Session)
		g.Eventually("only the neighbour's history is left", func() bool { return held() == neighbours })
	}

	unnamed := onAuto(g)
	unnamed.say("a1", "a2", "a3")
	forgotten(unnamed)

	parent := resending(g.Session("parent")).withTools("task")
	parent.say("call task call read the first file")
	child := parent.as("You explore.").withTools("read")
	child.say("call read the first file")
	child.say("c2", "c3")
	require.NotEqual(t, parent.Key, child.Key)
	forgotten(child)

	named := resending(g.Session("named"))
	named.say("u1", "u2", "u3")
	named.history = nil // a history with another beginning is kept beside the first
	named.say("v1", "v2")
	named.Session = named.Keyed("last")
	named.say("v3")
	forgotten(named)
	named.request(named.history[:len(named.history)-1]...).Refused(http.StatusGone)
	assert.Equal(t, neighbours, held(), "a late retry does not bring it back")
}
