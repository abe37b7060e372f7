package enginebus

import (
	"crypto/rand"
	"fmt"

	"github.com/nats-io/nats.go"
)

// A message that is too large for NATS is sent in parts, in order. They share a
// value of partsHeader, and all but the last have moreHeader.
const (
	partsHeader = "Pipeline-Parts"
	moreHeader  = "Pipeline-More"
	partBytes   = 512 << 10
)

func send(conn *nats.Conn, subject, reply string, data []byte) error {
	if len(data) <= partBytes {
		return conn.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: data})
	}
	id := rand.Text()
	for len(data) > 0 {
		part := &nats.Msg{Subject: subject, Reply: reply, Header: nats.Header{partsHeader: {id}}}
		n := min(len(data), partBytes)
		if part.Data, data = data[:n], data[n:]; len(data) > 0 {
			part.Header.Set(moreHeader, "1")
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

// joiner puts parts together again, holding at most limit bytes in all.
type joiner struct {
	limit, held int
	unfinished  map[string][]byte
	// overrun is final, or a later part could complete a message that lacks one.
	overrun bool
}

// add returns the whole message once msg completes it.
func (j *joiner) add(msg *nats.Msg) (whole []byte, complete bool, err error) {
	id := msg.Header.Get(partsHeader)
	if j.overrun || j.held+len(id)+len(msg.Data) > j.limit {
		j.overrun, j.unfinished = true, nil
		return nil, false, fmt.Errorf("the message is larger than the limit of %d bytes", j.limit)
	}
	earlier, started := j.unfinished[id]
	if whole = msg.Data; started {
		delete(j.unfinished, id)
		j.held -= len(id) + len(earlier)
		whole = append(earlier, msg.Data...) //nolint:gocritic // earlier is not used again
	}
	if msg.Header.Get(moreHeader) == "" {
		return whole, true, nil
	}
	if j.unfinished == nil {
		j.unfinished = map[string][]byte{}
	}
	j.unfinished[id], j.held = whole, j.held+len(id)+len(whole)
	return nil, false, nil
}
