package node

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/store"
)

// subjects has an example of each kind of subject that a connection uses.
type subjects struct{ publish, subscribe []string }

func neededSubjects(account string, shards int) subjects {
	s := subjects{publish: []string{"$JS.API.INFO", "_INBOX.trial.trial"}, subscribe: []string{"_INBOX.trial.*"}}
	api := func(stream string, requests ...string) {
		for _, request := range requests {
			s.publish = append(s.publish, "$JS.API."+strings.Replace(request, "%s", stream, 1))
		}
	}
	if account == busAccount {
		call := protocol.CallSubject("trial", "trial")
		api(protocol.StreamName, "STREAM.INFO.%s", "STREAM.CREATE.%s", "STREAM.MSG.DELETE.%s", "CONSUMER.CREATE.%s.trial."+call, "CONSUMER.INFO.%s.trial")
		s.publish = append(s.publish, call, protocol.CancelSubject("@trial"), protocol.WorkerSubject("@trial"), protocol.RollCallSubject)
		s.subscribe = append(s.subscribe, protocol.WorkerSubject("*"), protocol.HostSubject("trial", "*", "*")+".*")
		return s
	}
	streams := store.Streams(shards)
	for _, stream := range streams {
		api(stream, "STREAM.INFO.%s", "STREAM.CREATE.%s", "STREAM.MSG.GET.%s")
	}
	for _, stream := range streams[1:] { // the control log is only read by its last record
		api(stream, "STREAM.PURGE.%s", "STREAM.MSG.DELETE.%s", "CONSUMER.CREATE.%s.trial", "CONSUMER.DELETE.%s.trial", "CONSUMER.MSG.NEXT.%s.trial")
	}
	s.publish = append(s.publish, "pipeline.log.0.trial", "pipeline.control", "$O.PIPELINE_BODIES.C.trial", "$O.PIPELINE_BODIES.M.trial",
		"$JS.FC.OBJ_PIPELINE_BODIES.trial.trial", "pipeline.peers.beat", "pipeline.peers.ack.trial.0", "pipeline.peers.ask.trial.trial")
	s.subscribe = append(s.subscribe, "pipeline.peers.beat", "pipeline.peers.ack.trial.*", "pipeline.peers.ask.trial.*")
	return s
}

// try uses each subject once, to no effect. A server does not tell a user's permissions,
// and a request that they forbid would only time out.
func (s subjects) try(ctx context.Context, conn *nats.Conn) error {
	for _, subject := range s.subscribe {
		sub, err := conn.SubscribeSync(subject)
		if err != nil {
			return err
		}
		defer sub.Unsubscribe() //nolint:errcheck // it fails only once the connection has closed
	}
	for _, subject := range s.publish {
		if err := conn.PublishMsg(refusedMessage(subject)); err != nil {
			return err
		}
	}
	if err := conn.FlushWithContext(ctx); err != nil {
		return fmt.Errorf("try the user's permissions: %w", err)
	}
	switch err := conn.LastError(); {
	case errors.Is(err, nats.ErrPermissionViolation):
		return unfit("%w: let its user publish to pipeline.>, $O.PIPELINE_BODIES.>, $JS.> and _INBOX.>, and subscribe to pipeline.> and _INBOX.>", err)
	case errors.Is(err, nats.ErrMaxSubscriptionsExceeded):
		return unfit("%w: raise its max_subscriptions", err)
	}
	return nil
}

// refusedMessage is one that no stream stores, and that is no valid request to JetStream.
func refusedMessage(subject string) *nats.Msg {
	msg := &nats.Msg{Subject: subject, Header: nats.Header{jetstream.ExpectedStreamHeader: {"none"}}, Data: []byte("{}")}
	if strings.HasPrefix(subject, "$JS.API.STREAM.PURGE.") {
		// An empty purge is valid, and takes everything. These bounds contradict each other, and the filter matches nothing.
		msg.Data = []byte(`{"filter":"pipeline.trial","seq":1,"keep":1}`)
	}
	return msg
}
