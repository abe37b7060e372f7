package store

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
)

var tombstoneMark = []byte(`"type":"session.deleted"`)

// Effect is what a stored message means for others of its stream.
type Effect struct {
	// Replaces says that all earlier messages of its subject are void.
	Replaces bool
	// IsPiece marks a piece of a large body.
	IsPiece bool
	// Pieces is the subject of the pieces of the large body that it describes, if any.
	Pieces        string
	DeletesPieces bool
}

// EffectOf is for a reader of a server's own files. The header is as it is on the wire.
func EffectOf(subject string, header, data []byte) Effect {
	effect := Effect{Replaces: bytes.Contains(header, []byte("\r\n"+jetstream.MsgRollup+":"))}
	var object jetstream.ObjectInfo
	switch {
	case strings.HasPrefix(subject, piecePrefix):
		effect.IsPiece = true
	case strings.HasPrefix(subject, objectPrefix) && json.Unmarshal(data, &object) == nil:
		effect.Pieces, effect.DeletesPieces = piecePrefix+object.NUID, object.Deleted
	case !effect.Replaces && bytes.Contains(data, tombstoneMark): // one that was restored, or written twice
		effect.Replaces = isTombstone(events.Record{Data: data})
	}
	return effect
}

func isTombstone(r events.Record) bool {
	frame, err := r.Decode()
	return err == nil && frame.IsTombstone()
}
