package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestNoImportOrSessionOutgrowsTheMachine(t *testing.T) {
	t.Parallel()
	p := startServeWith(t, []string{"GOMEMLIMIT=128MiB"}, "--max-inflight-memory=1MiB")
	transcript := func(exchanges int) string {
		const exchange = `{"role":"user","content":"Q"},{"role":"assistant","content":"A"}`
		return "[" + strings.Repeat(exchange+",", exchanges-1) + exchange + "]"
	}
	s := p.Session("s")
	s.Post("/import", transcript(50_000)).Refused(http.StatusRequestEntityTooLarge, "the body would take", "half the machine's", "max-inflight-memory")
	p.Do(http.MethodGet, s.Path(""), nil).Refused(http.StatusNotFound)

	var answer tn.Response
	for i := 0; i < 10 && answer.Status != http.StatusRequestEntityTooLarge; i++ {
		answer = s.Post("/turns", fmt.Sprintf(`{"advancementKey":"%d","messages":%s}`, i, transcript(3000)))
		s.State() // which waits for the projections
	}
	answer.Refused(http.StatusRequestEntityTooLarge, "its session", "new session")
	p.Session("new").Post("/import", transcript(3000)).OK()
	p.Do(http.MethodGet, s.Path("/export"), nil).OK()
	p.Do(http.MethodDelete, s.Path(""), nil).OK()
}
