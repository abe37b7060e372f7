package conformance

import (
	"context"
	"crypto/rand"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// trial is one check of one engine, with the sessions that it has made.
type trial struct {
	client   *bus.Client
	sessions []*session
}

// session returns an empty session that the engine has not met.
func (t *trial) session() *session {
	id := "check-" + rand.Text()
	s := &session{
		client: t.client, ids: []string{id}, key: "key-" + id, accepted: t.client.Info().AcceptedHostParams,
		log: &sessionLog{}, topic: newTopic(),
	}
	t.sessions = append(t.sessions, s)
	return s
}

// played returns a session in which the engine has served that many turns.
func (t *trial) played(ctx context.Context, turns int) (*session, error) {
	s := t.session()
	return s, s.play(ctx, turns)
}

// cleanUp returns the first failure, but tries every session.
func (t *trial) cleanUp(ctx context.Context) (err error) {
	if !t.client.Has(protocol.OnSessionDeleted) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	for _, s := range t.sessions {
		if deleteErr := s.delete(ctx); err == nil {
			err = deleteErr
		}
	}
	return err
}

// delete names each id that the session has had, since the engine may hold something under any.
func (s *session) delete(ctx context.Context) error {
	for _, id := range s.ids {
		req := s.request(protocol.OnSessionDeleted, engine.SessionDeletedParams{Call: engine.Call{SessionID: id}})
		req.SessionID = id
		if _, err := send[struct{}](ctx, s, req); err != nil {
			return err
		}
	}
	return nil
}
