package projections

import (
	"bytes"
	"errors"
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/compress"
	"github.com/turnpipe/turnpipe/internal/graph"
)

// A snapshot is a trimmed session in the projections' file, so that loading it folds only the frames
// since. It has its own copy of the context, because one frame can hold a whole imported history.
// The disk that this takes is bounded by keeping it only where it is a small part of a long log.
const (
	minSnapshotLogBytes = 2 << 20
	// Before it is packed, its text is at most one textShare of the log. Afterwards it is at most one packedShare.
	textShare, packedShare = 3, 8
)

// snapshotContent has the nodes and the literals first, so that prompts come back with pointers into those.
type snapshotContent struct {
	path     []*Node
	nodes    map[string]*Node
	literals map[string]*Literal
	session  *Session
}

// snapshotShape begins each snapshot, so one of a build with other fields is passed over. A fold that
// changes and leaves the fields as they are needs another [schema].
var snapshotShape = sync.OnceValue(func() []byte { return []byte(events.HashStrings(graph.Shape[snapshotContent]())) })

// MarshalBinary returns the session's exact state, which only the same build can read.
func (s *Session) MarshalBinary() ([]byte, error) {
	return graph.Append(bytes.Clone(snapshotShape()), &snapshotContent{s.Path, s.nodes, s.literals, s})
}

// UnmarshalBinary reads what [Session.MarshalBinary] has returned.
func (s *Session) UnmarshalBinary(data []byte) error {
	data, same := bytes.CutPrefix(data, snapshotShape())
	if !same {
		return errors.New("the snapshot is of another build")
	}
	content, err := graph.Decode[snapshotContent](data)
	if err == nil {
		*s = *content.session
	}
	return err
}

// Snapshot is a session's state on its way to [DB.SaveSnapshot].
type Snapshot struct {
	head Head
	data []byte
}

// Snapshot returns that of a trimmed session, or nil if it should have none.
func (s *Session) Snapshot() (*Snapshot, error) {
	// A fork that has no copy yet has its parent's text, which must be in no file once that is deleted.
	sharesText := s.Origin != nil && s.Origin.Frame != 0 && s.Detached == 0
	if s.LogBytes < minSnapshotLogBytes || sharesText {
		return nil, nil
	}
	text := 0
	for _, n := range s.nodes {
		text += n.Size()
	}
	if text > s.LogBytes/textShare {
		return nil, nil
	}
	data, err := s.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return &Snapshot{s.Head, data}, nil
}

// SaveSnapshot replaces a session's snapshot, unless the session has been deleted meanwhile. Its frames must have been applied.
func (db *DB) SaveSnapshot(snapshot *Snapshot) error {
	if db.inMemory() {
		return nil
	}
	packed, subject := compress.Pack(nil, snapshot.data), snapshot.head.Subject
	if len(packed) > snapshot.head.LogBytes/packedShare {
		return nil
	}
	// A deletion that is not in the file after this will wipe the snapshot when it gets there.
	if err := db.Flush(); err != nil {
		return err
	}
	db.flushMu.Lock()
	defer db.flushMu.Unlock()
	return db.update(func(tx *bolt.Tx) error {
		head, err := storedHead(tx, []byte(subject))
		if err != nil || head.ID != snapshot.head.ID {
			return err
		}
		return put(tx, snapshotsBucket, sessionKey(subject), packed)
	})
}

// Snapshot returns the session that head describes as of some frame, or nil. If any frames
// follow, the first of them shows by its hash chain whether the snapshot is of their log.
func (db *DB) Snapshot(head Head) *Session {
	if head.LogBytes < minSnapshotLogBytes || head.Damage != "" {
		return nil
	}
	var data []byte
	err := db.view(func(tx *bolt.Tx) (err error) {
		data, err = compress.Unpack(nil, get(tx, snapshotsBucket, sessionKey(head.Subject)))
		return err
	})
	s := &Session{}
	if err != nil || s.UnmarshalBinary(data) != nil { // the log can do without it
		return nil
	}
	if s.ID != head.ID || s.Version > head.Version || s.Version == head.Version && s.Hash != head.Hash {
		return nil
	}
	return s
}
