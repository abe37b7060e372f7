package handlers

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/projections"
)

// An engine's or a model's error may quote the session that it is about, and so has to go with that.

// lateErrorFor is how long an operator can read an error about a session that had been deleted already.
const lateErrorFor = 30 * time.Second

// source names the session, for an error that is kept in memory.
func (s *session) source() (source registry.Source) {
	s.Read(func(state *projections.Session) { source = registry.Source{Subject: s.Subject, Base: state.Base} })
	return source
}

// eraseCauses drops the errors in memory whose sessions have been deleted.
func (p *Pipeline) eraseCauses() {
	isDeleted := func(source registry.Source) bool {
		head, err := p.Head(source.Subject)
		if !source.Notice.IsZero() {
			return err == nil && (!head.Exists() || head.Created.After(source.Notice)) && p.Now().Sub(source.Notice) > lateErrorFor
		}
		return err == nil && head.Base > source.Base
	}
	p.cfg.Engines.EraseCauses(isDeleted)
	p.completions.eraseCauses(isDeleted)
}

// withOwnCause adds a quarantine's error to the outcome of choosing an engine, if it is the session's own.
func (s *session) withOwnCause(tenant string, choice registry.Choice, err error) (registry.Choice, error) {
	if choice.Degraded == "" && !errors.Is(err, registry.ErrStrict) {
		return choice, err
	}
	switch q := s.p.cfg.Engines.Quarantined(choice.Owed, tenant); {
	case q == nil:
	case err != nil:
		err = fmt.Errorf("%s (%w)", q.ReasonFor(s.source()), registry.ErrStrict)
	case choice.Degraded == q.Reason():
		choice.Degraded = q.ReasonFor(s.source())
	}
	return choice, err
}

// quoted returns the session that the error of the running call may quote.
func (rt *runtime) quoted() registry.Source {
	if rt.notice.ID == "" {
		return rt.source()
	}
	return registry.Source{Subject: cmp.Or(rt.notice.Child, rt.Subject), Notice: rt.p.Now()}
}

// withoutChildKey is for an error about a sub-agent that is being prepared, which has nothing but its key.
func (rt *runtime) withoutChildKey(cause error) error {
	if rt.childKey == "" || errors.Is(cause, bus.ErrMissing) || !strings.Contains(cause.Error(), rt.childKey) {
		return cause
	}
	return errors.New(strings.ReplaceAll(cause.Error(), rt.childKey, "<the sub-agent's key>"))
}

// loggable returns an engine's error as the session's log may have it. A notice is about another session, or a deleted one.
func (rt *runtime) loggable(cause error) string {
	if rt.notice.ID == "" || errors.Is(cause, bus.ErrMissing) {
		return registry.Brief(cause)
	}
	return registry.KindOf(cause) + ": its words may quote another session, and are in the gateway's log output"
}
