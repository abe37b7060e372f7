package store

import (
	"bytes"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/compress"
)

// pack returns a record as it is stored. Notes and tombstones stay text, since a node that is
// not yet upgraded reads the first, and [EffectOf] looks through whole files for the second.
func pack(r events.Record) events.Record {
	if IsNote(r) || !compress.IsPack(r.Data) && bytes.Contains(r.Data, tombstoneMark) {
		return r
	}
	packed := events.Record{Subject: r.Subject, Data: compress.Pack(nil, r.Data)}
	if len(r.Body) > 0 {
		packed.Body = compress.Pack(nil, r.Body)
	}
	return packed
}

// unpack returns what was given to be stored. Format 1 is not packed. A damaged pack is returned
// as it is: decoding its record then fails, which stops that session and no other.
func unpack(stored []byte) []byte {
	if !compress.IsPack(stored) {
		return stored
	}
	content, err := compress.Unpack(nil, stored)
	if err != nil {
		return stored
	}
	return content
}
