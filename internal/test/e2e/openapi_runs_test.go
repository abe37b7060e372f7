package e2e

import (
	"bufio"
	"crypto/rand"
	"net/http"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func (a *documentedAPI) tryRun() {
	path := "/api/v1/admin/runs/" + rand.Text()
	body := tn.Object{"providers": tn.Object{"p": tn.Object{}}, "settings": tn.Object{"context-window": "4000"}, "gatewayModels": true, "model": "test"}
	name, operation := a.lookUp(http.MethodPut, path, body, nil)
	resp, err := a.Open(a.t.Context(), http.MethodPut, path, body)
	require.NoError(a.t, err)
	defer resp.Body.Close()
	event, err := bufio.NewReader(resp.Body).ReadString('\n')
	require.NoError(a.t, err)
	a.checkReply(name, operation, tn.Response{Status: resp.StatusCode, Header: resp.Header, Body: event})

	a.send(http.StatusConflict, "PUT "+path, body)
	a.send(http.StatusBadRequest, "PUT /api/v1/admin/runs/guessable", body)
	assert.False(a.t, a.ok("DELETE "+path, nil).Get("stopping").Bool())
	a.send(http.StatusNotFound, "DELETE "+path, nil)
}
