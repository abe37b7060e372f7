package protocol

import (
	"crypto/rand"
	"fmt"

	"github.com/nats-io/nats.go"
)

// A message that is too large for NATS is sent in parts, in order. They share a
// value of partsHeader, and all but the last have MoreHeader.
const (
	partsHeader = "Pipeline-Parts"
	MoreHeader  = "Pipeline-More"
	partBytes   = 512 << 10
)

// Send publishes data, in parts if need be.
func Send(conn *nats.Conn, subject, reply string, data []byte) error {
	if len(data) <= partBytes {
		return conn.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: data})
	}
	id := rand.Text()
	for len(data) > 0 {
		part := &nats.Msg{Subject: subject, Reply: reply, Header: nats.Header{partsHeader: {id}}}
		n := min(len(data), partBytes)
		part.Data = data[:n]
		data = data[n:]
		if len(data) > 0 {
			part.Header.Set(MoreHeader, "1")
		}
		if err := conn.PublishMsg(part); err != nil {
			return err
		}
		// Waiting for the server keeps a large message from overrunning it.
		if err := conn.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// Joiner puts parts together again, holding at most Limit bytes in all.
type Joiner struct {
	Limit      int
	held       int
	unfinished map[string][]byte
	// overrun is final, or a later part could complete a message that lacks one.
	overrun bool
}

// Add returns the whole message once msg completes it.
func (j *Joiner) Add(msg *nats.Msg) (whole []byte, complete bool, err error) {
	id := msg.Header.Get(partsHeader)
	if j.overrun || j.held+len(id)+len(msg.Data) > j.Limit {
		j.overrun = true
		j.unfinished = nil
		return nil, false, fmt.Errorf("the message is larger than the limit of %d bytes", j.Limit)
	}
	earlier, started := j.unfinished[id]
	whole = msg.Data
	if started {
		delete(j.unfinished, id)
		j.held -= len(id) + len(earlier)
		whole = append(earlier, msg.Data...) //nolint:gocritic // earlier is not used again
	}
	if msg.Header.Get(MoreHeader) == "" {
		return whole, true, nil
	}
	if j.unfinished == nil {
		j.unfinished = map[string][]byte{}
	}
	j.unfinished[id] = whole
	j.held += len(id) + len(whole)
	return nil, false, nil
}
