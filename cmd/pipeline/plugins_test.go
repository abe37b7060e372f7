package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/bareengine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// install returns a plugin's bus URL.
func (p *process) install(id string) string {
	p.T.Helper()
	stdout := p.ok("plugins", "install", id)
	require.Regexp(p.T, `^PIPELINE_BUS_URL=nats://`+id+`:\w+@127.0.0.1:\d+\n$`, stdout)
	return strings.TrimSpace(strings.TrimPrefix(stdout, "PIPELINE_BUS_URL="))
}

func assertRefused(t *testing.T, why string, worker *process) {
	t.Helper()
	worker.Eventually("the worker gives up", worker.hasExited)
	assert.Regexp(t, why, worker.output.String())
	assert.Equal(t, 1, worker.cmd.ProcessState.ExitCode())
}

const (
	badPassword   = "(?i)the bus refused this worker .*authorization violation.*pipeline plugins install window"
	noCredentials = `the id "window" needs its own credentials in PIPELINE_BUS_URL`
)

func TestS2_APluginFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	for _, token := range []string{"", "sesame"} {
		t.Run(fmt.Sprintf("token=%q", token), func(t *testing.T) {
			t.Parallel()
			p := startServeWith(t, []string{"PIPELINE_TOKEN=" + token})
			p.Token = token
			as := func(user string) string { return strings.Replace(p.bus, "//", "//"+user+"@", 1) }
			unmanaged := p.bus
			if token != "" {
				assertRefused(t, badPassword, startExample(t, "window", p.bus))
				unmanaged = as(token)
			}
			early := startWorker(t, "window", unmanaged)
			replaced := p.install("window")
			assertRefused(t, noCredentials, early)
			old := startWorker(t, "window", replaced)
			url := p.install("window")
			for worker, why := range map[*process]string{
				old: badPassword,
				startExample(t, "window", as("window:wrong")): badPassword,
				startExample(t, "window", unmanaged):          noCredentials,
				startExample(t, "window", p.install("other")): noCredentials,
			} {
				assertRefused(t, why, worker)
			}

			worker, s := startWorker(t, "window", url), p.Session("a")
			assert.Regexp(t, `^contextEngine +window\nmemory +-\n$`, p.ok("engines", "select", "window"))
			assertServedBy(t, "window", s.Say("one"))
			assert.Regexp(t, `window +contextEngine +yes +disabled`, p.ok("plugins", "disable", "window"))
			assertDegraded(t, "window is disabled", s.Say("two"))
			p.ok("plugins", "enable", "window")
			assertServedBy(t, "window", s.Say("three"))
			assert.Regexp(t, `legacy .* builtin .*\nnotes .*\nother .* offline +installed +0 .*\nrecall .*\nwindow .* yes +ready +installed `, p.ok("plugins", "list"))

			p.ok("plugins", "uninstall", "window")
			assert.NotContains(t, p.ok("plugins", "list"), "window")
			assertRefused(t, badPassword, worker)
			assertServedBy(t, "legacy", s.Say("four"))
			assert.Regexp(t, `legacy +contextEngine +yes`, p.ok("engines", "list"))
			assert.NotContains(t, p.output.String(), "quarantined")
		})
	}
}

func TestP1_InstallingCutsOffABareWorkerThatHadTheID(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	stopped := make(chan error, 1)
	go func() { stopped <- bareengine.Serve(t.Context(), bareengine.Config{URL: p.bus, ID: "bare"}) }()
	p.awaitOneWorker("bare")
	p.install("bare")
	p.Eventually("it gives up", func() bool { return len(stopped) > 0 })
	assert.ErrorIs(t, <-stopped, nats.ErrPermissionViolation)
}

func TestPluginMisuseIsExplained(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	for args, want := range map[string]string{
		"plugins install legacy":              "reserved",
		"plugins install a.b":                 "letters, digits",
		"plugins disable legacy":              "always enabled",
		"plugins uninstall nobody":            `no plugin has the id "nobody"`,
		"engines select nobody":               `no plugin has the id "nobody"`,
		"engines check nobody":                `no plugin has the id "nobody"`,
		"engines select legacy --slot=memory": "fills the contextEngine slot",
	} {
		_, stderr, code := p.verb(strings.Fields(args)...)
		assert.Contains(t, stderr, want)
		assert.Equal(t, 1, code, args)
	}
	p.Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "mine", "command": []string{"true"}}).
		Refused(http.StatusBadRequest, "only in the config file")
	assert.False(t, p.plugin("mine").Exists())
}
