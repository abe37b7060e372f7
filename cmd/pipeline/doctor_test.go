package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestDoctorFollowsAClusterAsItFails(t *testing.T) {
	t.Parallel()
	nodes := tn.StartCluster(t, tn.Options{Flags: []string{"--sync=periodic"}})
	g := nodes[0]
	// finds waits for a kind of finding, and returns what the doctor then prints.
	finds := func(kind string) string {
		t.Helper()
		g.Eventually("a finding of the kind "+kind, func() bool {
			return g.Do(http.MethodGet, adminPath+"doctor", nil).OK().Get(`findings.#(kind=="` + kind + `")`).Exists()
		})
		stdout, stderr, code := run(t, "", "doctor", "--server", g.URL)
		require.Equal(t, 1, code, stdout+stderr)
		return stdout
	}

	g.Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "absent"}).OK()
	nodes[1].Eventually("it knows the plugin", func() bool {
		return nodes[1].Do(http.MethodPut, "/api/v1/slots/contextEngine", tn.Object{"id": "absent"}).Status == http.StatusOK
	})
	nodes[1].Session("a").Say("hi")
	assert.Regexp(t, `(?s)\nn1 [^\n]+ absent is quarantined\n.*\nquarantine: on n1, the engine absent`, finds("quarantine"))
	engines, _, _ := run(t, "", "engines", "list", "--server", g.URL)
	assert.Contains(t, engines, "quarantined on n1")

	nodes[2].Stop()
	assert.Regexp(t, `(?s)Quorum: yes.* 2/3 .*\nreplica: the stream \S+ is offline or behind on n2\n`, finds("replica"))

	nodes[1].Stop()
	assert.Regexp(t, `(?s)Quorum: no.*PIPELINE_LOG( +-){4} .*\nquorum: `, finds("quorum"))
}

func TestAVerbSaysWhichSchemeTheGatewayWants(t *testing.T) {
	t.Parallel()
	plain, secure := httptest.NewServer(nil), httptest.NewTLSServer(nil)
	defer plain.Close()
	defer secure.Close()
	for server, want := range map[string]string{
		strings.Replace(plain.URL, "http", "https", 1):  "begin --server with http://",
		strings.Replace(secure.URL, "https", "http", 1): "begin --server with https://",
		secure.URL: "check --ca",
	} {
		_, stderr, _ := run(t, "", "status", "--server", server)
		assert.Contains(t, stderr, want)
	}
}
