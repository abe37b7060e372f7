package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testnats"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// machines runs a cluster's nodes as an operator does: each lists itself and all that came before it as its peers.
type machines struct {
	t         *testing.T
	addresses []string
	// flags and nodes are by name. said has the texts of the session that is kept going.
	flags map[string][]string
	nodes map[string]*process
	said  []string
}

func startMachines(t *testing.T) *machines {
	if testing.Short() {
		t.Skip("it waits for several elections")
	}
	m := &machines{t: t, addresses: tn.ClusterAddresses(t, 3), flags: map[string][]string{}, nodes: map[string]*process{}}
	for i, address := range m.addresses {
		name := fmt.Sprint("n", i+1)
		m.flags[name] = m.flagsOf(name, t.TempDir(), address, m.addresses)
	}
	m.start("n1", "n2", "n3")
	return m
}

func (m *machines) flagsOf(name, data, address string, peers []string) []string {
	return []string{"--data", data, "--name", name, "--cluster-listen", address, "--peers", strings.Join(peers, ","), "--log-shards=2"}
}

func (m *machines) launch(flags []string) *process {
	cmd := program(m.t, append([]string{"serve"}, flags...)...)
	cmd.Env = append(cmd.Env, "PIPELINE_CLUSTER_SECRET=secret")
	return start(m.t, cmd)
}

func (m *machines) start(names ...string) {
	for _, name := range names {
		m.nodes[name] = m.launch(m.flags[name])
	}
	for _, name := range names {
		p := m.nodes[name]
		urls := p.await(`(?s)listening on (\S+)\n.*?bus +(\S+)\n`, 1)
		p.URL, p.bus = urls[1], urls[2]
	}
}

func (m *machines) add(names ...string) {
	for _, name := range names {
		address := tn.ClusterAddresses(m.t, 1)[0]
		m.addresses = append(m.addresses, address)
		m.flags[name] = m.flagsOf(name, m.t.TempDir(), address, m.addresses)
	}
	m.start(names...)
}

// turnedAway starts a node that must stop by itself, and returns what it said.
func (m *machines) turnedAway(name, data string) string {
	p := m.launch(m.flagsOf(name, data, tn.ClusterAddresses(m.t, 1)[0], m.addresses))
	p.Eventually("it exits", p.hasExited)
	assert.Equal(m.t, 1, p.cmd.ProcessState.ExitCode(), p.output.String())
	return p.output.String()
}

func (m *machines) dataOf(name string) string { return m.flags[name][1] }

// turn has a turn through a node, and checks that the node has all the earlier ones.
func (m *machines) turn(through, text string) {
	m.t.Helper()
	s := m.nodes[through].Session("kept")
	m.nodes[through].Eventually("a turn through "+through, func() bool {
		return s.Commit(fmt.Sprint(len(m.said)), tn.User(text), tn.Assistant("noted")).Status == http.StatusOK
	})
	m.said = append(m.said, text, "noted")
	require.True(m.t, slices.Equal(m.said, s.Texts()), "the transcript at %s", through)
}

// awaitCopies waits until exactly these nodes are members, and each has every stream.
func (m *machines) awaitCopies(names ...string) {
	m.t.Helper()
	p, want := m.nodes[names[0]], `["`+strings.Join(names, `","`)+`"]`
	var view gjson.Result
	defer func() { m.t.Log(view.Raw) }()
	p.Eventually("all copies are on "+want, func() bool {
		view = gjson.Parse(p.Do(http.MethodGet, adminPath+"nodes", nil).OK().Body)
		// There are two shards, the bodies, the control log and the bus's queue.
		return view.Get("nodes.#.name").Raw == want && view.Get("streams.#.current").Raw == "["+strings.Repeat(want+",", 4)+want+"]"
	})
}

func (m *machines) awaitHealth(through string) {
	m.t.Helper()
	p := m.nodes[through]
	p.Eventually("nothing is wrong", func() bool { return p.Do(http.MethodGet, adminPath+"doctor", nil).Get("ok").Bool() })
}

func (p *process) refused(args ...string) string {
	p.T.Helper()
	stdout, stderr, code := p.verb(args...)
	require.Equal(p.T, 1, code, stdout+stderr)
	return stdout + stderr
}

func (m *machines) startWorker(at, id string) {
	cmd := program(m.t, "worker", "recall", "--id", id)
	cmd.Env = append(cmd.Env, "PIPELINE_BUS_URL="+m.nodes[at].bus)
	start(m.t, cmd)
	m.nodes[at].Eventually("the worker has registered", func() bool {
		return m.nodes[at].Do(http.MethodGet, "/api/v1/engines", nil).Get(`data.#(id=="`+id+`").workers`).Int() > 0
	})
}

func TestLostNodesAreReplacedUnderNewNames(t *testing.T) {
	t.Parallel()
	m := startMachines(t)
	n1 := m.nodes["n1"]
	m.startWorker("n1", "early")
	m.turn("n1", strings.Repeat("a large body ", 50_000))

	// The removal comes first.
	m.nodes["n3"].stop(syscall.SIGKILL)
	assert.Contains(t, n1.refused("doctor"), "`pipeline nodes remove n3`")
	assert.Regexp(t, `\nn3 +down\n`, n1.ok("nodes", "list"))
	assert.Contains(t, n1.refused("nodes", "remove", "n2"), "while n3 is down")
	assert.Contains(t, n1.refused("nodes", "remove", "n9"), "its nodes are n1, n2, n3")
	assert.Regexp(t, `(?s)n3 +removed.*PIPELINE_CALLS +2/3 +n1, n2 `, n1.ok("nodes", "remove", "n3"))
	assert.Regexp(t, "(?s)PIPELINE_LOG_0_OF_2 +2/3 .*copies: .*`pipeline serve --name NEW", n1.ok("status"))
	assert.Contains(t, n1.refused("nodes", "remove", "n2"), "would leave one node")
	m.turn("n2", "on two copies")
	m.startWorker("n1", "late")
	m.add("n4")
	m.awaitCopies("n1", "n2", "n4")
	m.awaitHealth("n4")

	// None of these gets in, and the running n4 stays.
	assert.Contains(t, m.turnedAway("n5", m.dataOf("n3")), "belongs to the node n3")
	assert.Contains(t, m.turnedAway("n3", m.dataOf("n3")), "n3 has been removed from its cluster")
	assert.Contains(t, m.turnedAway("n5", m.dataOf("n3")), "n3 has been removed from its cluster")
	assert.Contains(t, m.turnedAway("n3", t.TempDir()), "its name cannot be used again")
	assert.Contains(t, m.turnedAway("n4", t.TempDir()), "another node named n4 is running")
	m.turn("n4", "after the strays")
	m.awaitCopies("n1", "n2", "n4")

	// The new node comes first, and the node that is asked has never seen the lost one run.
	m.nodes["n2"].stop(syscall.SIGKILL)
	m.add("n5")
	assert.Regexp(t, `PIPELINE_CALLS +3/3 +n1, n4, n5 `, m.nodes["n5"].ok("nodes", "remove", "n2"))
	m.awaitCopies("n1", "n4", "n5")
	m.awaitHealth("n5")
	for _, engine := range []string{"early", "late"} {
		n1.ok("engines", "select", engine)
		assert.Equal(t, engine, n1.Session(engine).Say("hi").Header.Get("X-Context-Engine"))
	}

	n1.stop(syscall.SIGKILL)
	m.turn("n5", "on none of the first machines")
	m.nodes["n5"].ok("verify")
}

func TestAClusterGrowsToFiveNodesAndShrinksToThree(t *testing.T) {
	t.Parallel()
	m := startMachines(t)
	m.turn("n1", strings.Repeat("a large body ", 50_000))
	m.add("n4", "n5")
	m.startWorker("n4", "remote")
	m.turn("n5", "on five")
	m.awaitHealth("n5")

	// The first goes through itself. Both have copies of everything.
	for _, name := range []string{"n1", "n2"} {
		through := m.nodes[map[string]string{"n1": "n1", "n2": "n4"}[name]]
		view := gjson.Parse(through.ok("nodes", "remove", name, "--json"))
		assert.Equal(t, "[3,3,3,3,3]", view.Get("streams.#.current.#").Raw, view.Raw)
		assert.NotContains(t, view.Get("streams").Raw, name)
		retired := m.nodes[name]
		retired.Eventually("it stops by itself", retired.hasExited)
		assert.Zero(t, retired.cmd.ProcessState.ExitCode(), retired.output.String())
		m.turn("n5", "without "+name)
	}
	m.awaitCopies("n3", "n4", "n5")
	m.nodes["n3"].ok("nodes", "remove", "n1") // it can be repeated

	for _, name := range []string{"n3", "n4", "n5"} {
		m.nodes[name].stop(syscall.SIGTERM)
	}
	m.start("n4", "n5")
	m.turn("n4", "on two of three")
	assert.Contains(t, m.nodes["n4"].refused("doctor"), "`pipeline nodes remove n3`", "its name is remembered")

	m.nodes["n5"].stop(syscall.SIGKILL)
	assert.Contains(t, m.nodes["n4"].refused("nodes", "remove", "n3"), "only 1 of the 3 nodes answer")
}

func TestALostMajorityOfTheCopiesIsRemovedOnlyWithConsent(t *testing.T) {
	t.Parallel()
	m := startMachines(t)
	m.turn("n1", "first")
	m.add("n4", "n5")
	m.awaitHealth("n5")

	// Three of five nodes are a quorum, but one of three copies is not.
	m.nodes["n2"].stop(syscall.SIGTERM)
	m.nodes["n3"].stop(syscall.SIGTERM)
	assert.Contains(t, m.nodes["n4"].refused("nodes", "remove", "n3"), "`pipeline nodes remove n3 --accept-loss`")
	m.nodes["n4"].ok("nodes", "remove", "n3", "--accept-loss")
	m.nodes["n4"].ok("nodes", "remove", "n2", "--accept-loss")
	m.awaitCopies("n1", "n4", "n5")
	m.turn("n5", "second")
}

func TestNodesSaysWhatItIsOutsideACluster(t *testing.T) {
	t.Parallel()
	single := startServe(t, "--name=only")
	assert.Regexp(t, `(?s)only +up\n.*a single node`, single.ok("nodes", "list"))
	assert.Contains(t, single.refused("nodes", "remove", "only"), "this is a single node")

	external := startServe(t, "--name=edge", "--nats-url", "nats://"+testnats.Listen(t).Addr().String())
	assert.Regexp(t, `(?s)edge +up\n.*an external NATS`, external.ok("nodes", "list"))
	assert.Contains(t, external.refused("nodes", "remove", "edge"), "to retire one, stop it")
}
