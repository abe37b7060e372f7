package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestOverloadByRequestsSparesTailsAndProbes(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-requests=1"}})
	s, held := g.Session("a"), newLatch()
	s.Say("one")
	openTail := func() {
		tail, err := g.Open(t.Context(), http.MethodGet, s.Path("/events?follow=true"), nil)
		require.NoError(t, err)
		t.Cleanup(func() { _ = tail.Body.Close() })
		require.Equal(t, http.StatusOK, tail.StatusCode)
	}
	openTail()
	g.Model.SetRespond(held.hold)
	first := inBackground(func() tn.Response { return s.Chat(tn.User("two")) })
	held.await(g)

	refusal := g.Session("b").WithHeader("Accept", "text/event-stream").Chat(tn.User("hi")).Refused(http.StatusServiceUnavailable, "max-requests")
	assert.Equal(t, "1", refusal.Header.Get("Retry-After"))
	fetch(g, "/healthz").OK()
	fetch(g, "/readyz").OK()
	openTail()
	held.open()
	(<-first).OK()
	g.Session("b").Say("hi")
}

func TestOverloadByBytesCountsEveryBodyUntilItsReply(t *testing.T) {
	t.Parallel()
	g, held := tn.Start(t, tn.Options{Flags: []string{"--max-inflight-bytes=2KiB"}}), newLatch()
	g.Model.SetRespond(held.hold)
	first := inBackground(func() tn.Response { return g.Session("a").Chat(tn.User(padded("", 300))) })
	held.await(g)

	s := g.Session("b")
	refusal := s.Chat(tn.User(padded("", 300))).Refused(http.StatusServiceUnavailable, "max-inflight-bytes")
	assert.Equal(t, "1", refusal.Header.Get("Retry-After"))
	unsized, err := http.Post(g.URL+s.ChatPath(), "application/json", io.MultiReader(strings.NewReader(padded("", 300))))
	require.NoError(t, err)
	defer unsized.Body.Close()
	assert.Equal(t, http.StatusServiceUnavailable, unsized.StatusCode)
	s.Commit("small", dialogue("A", "a")...).OK()
	held.open()
	(<-first).OK()
	s.Say(padded("past the limit, but alone", 1000))
}
