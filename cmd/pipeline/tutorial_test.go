package main

import (
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestTheTutorialsEngineClipsAResultAndGivesItBackThroughItsTool(t *testing.T) {
	t.Parallel()
	handle := regexp.MustCompile(`The whole of this is entry (\w+)`)
	model := testmodel.Start(t, testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
		id := handle.FindSubmatch(c.Body)
		switch last := c.LastText(); {
		case last == "What is the code?" && id != nil && !strings.Contains(string(c.Body), "4711"):
			return testmodel.Response{ToolCalls: []testmodel.ToolCall{{Name: "read_entry", Arguments: `{"id":"` + string(id[1]) + `"}`}}}
		case strings.Contains(last, "The code is 4711."):
			return testmodel.Response{Text: "4711"}
		}
		return testmodel.Response{Text: "I do not know."}
	}})
	p := startServe(t, "--upstream", model.URL)
	startWorker(t, "clip", p.bus)
	p.awaitOneWorker("clip")
	s := p.Session("s").With("tools", []tn.Object{{"type": "function", "function": tn.Object{"name": "read"}}})
	p.ok("sessions", "engine", "s", "clip")

	padding := strings.Repeat("Nothing here. ", 200)
	s.Commit("k", tn.User("Read it."), tn.Calls("c1"), tn.Result("c1", padding+"The code is 4711. "+padding), tn.Assistant("Done.")).OK()
	reply := s.Say("What is the code?")
	assertServedBy(t, "clip", reply)
	assert.Equal(t, "4711", reply.Text())
	assert.NotContains(t, reply.Body, "read_entry")
}

// python returns the command for the Python example, or skips the test.
func python(t *testing.T, busURL string) *exec.Cmd {
	if err := exec.Command("python3", "-c", "import sys; sys.exit(sys.version_info < (3, 11))").Run(); err != nil {
		t.Skip("it needs python3 3.11 or later: ", err)
	}
	cmd := exec.Command("python3", "-B", "../../plugins/python/window.py")
	cmd.Env = append(cmd.Environ(), "PIPELINE_BUS_URL="+busURL)
	return cmd
}

func TestThePythonExampleKeepsTheContractAndServes(t *testing.T) {
	t.Parallel()
	model := testmodel.Start(t, testmodel.Config{Window: 1 << 20})
	p := startServe(t, "--upstream", model.URL, "--context-window=1000000")
	_, busURL, _ := strings.Cut(strings.TrimSpace(p.ok("plugins", "install", "pywindow")), "=")
	intruder := start(t, python(t, p.bus))
	intruder.await("pywindow: the bus says .*Permissions Violation", 1)
	worker := start(t, python(t, busURL))
	p.awaitOneWorker("pywindow")
	p.ok("engines", "check", "pywindow")

	s := p.Session("s")
	p.ok("sessions", "engine", "s", "pywindow")
	large := strings.Repeat("Parameters this large are fetched, and come in parts. ", 11_000)
	for _, text := range []string{"First.", large, "Third."} {
		assertServedBy(t, "pywindow", s.Say(text))
	}
	last := model.Calls()[2].Messages
	require.Len(t, last, 5)
	assert.Equal(t, len(large), len(last[2].Text))

	p.Do(http.MethodDelete, "/api/v1/plugins/pywindow", nil).OK()
	worker.await("pywindow: ", 1)
}
