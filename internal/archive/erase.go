package archive

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/store"
)

// abandonAfter is how long the pieces of an unfinished large body are left for it to go on.
const abandonAfter = 20 * time.Second

// Eraser overwrites what deletions have left in a running node's block files.
//
// JetStream only hides a record that it removes. Its secure erase cannot reach a hidden one,
// and rewrites a whole block, with all writes held up, for each record. So the files are the
// authority here: a tombstone in them voids what it replaces, whoever wrote it and whenever.
// That needs no list of what is owed, and so none is lost in a crash.
type Eraser struct {
	Disk Disk
	// Abandon is given the subject of pieces that no large body has claimed for abandonAfter.
	Abandon func(ctx context.Context, pieces string) error

	streams map[string]*streamIndex
}

// deletions maps a subject to the sequence before which its records are void.
type deletions map[string]uint64

func (d deletions) add(subject string, seq uint64) { d[subject] = max(d[subject], seq) }

// streamIndex spares a deletion from reading the blocks that do not hold its session.
type streamIndex struct {
	blocks map[string]*blockIndex
	// owed holds what earlier passes have found. A deletion waits for one pass, so that JetStream
	// has synced it and removed its records.
	owed deletions
	// unclaimed holds when each last piece without a body was first seen.
	unclaimed map[piece]time.Time
}

type blockIndex struct {
	size     int64
	modified time.Time
	// firsts has each subject's first record that is not void.
	firsts []first
	// pieces has each large body's last piece, and claimed the bodies that are described here.
	pieces  map[string]uint64
	claimed []string
	damaged bool
}

type first struct{ subjectHash, seq uint64 }

type piece struct {
	subject string
	seq     uint64
}

var subjectSeed = maphash.MakeSeed()

// Pass reads the blocks that have changed, which at first is all, and erases what is due.
// One goroutine calls it, some seconds apart.
func (e *Eraser) Pass(ctx context.Context) error {
	release := e.Disk.Hold()
	err := e.Disk.resume()
	release()
	if err != nil {
		return err
	}
	if e.streams == nil {
		e.streams = map[string]*streamIndex{}
	}
	entries, err := os.ReadDir(e.Disk.Streams)
	errs := []error{unlessGone(err)}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		name := entry.Name()
		if e.streams[name] == nil {
			e.streams[name] = &streamIndex{owed: deletions{}}
		}
		err := e.passOver(ctx, name, e.streams[name])
		if err == nil {
			err = e.abandon(ctx, e.streams[name])
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (e *Eraser) passOver(ctx context.Context, stream string, s *streamIndex) error {
	due := maps.Clone(s.owed)
	found, err := s.update(ctx, filepath.Join(e.Disk.Streams, stream))
	for subject, seq := range found {
		s.owed.add(subject, seq)
	}
	if err != nil || len(due) == 0 {
		return err
	}
	subjects := make(map[uint64]string, len(due))
	for subject := range due {
		subjects[maphash.String(subjectSeed, subject)] = subject
	}
	for block, index := range s.blocks {
		holds := false
		for _, f := range index.firsts {
			if subject := subjects[f.subjectHash]; f.seq < due[subject] {
				holds = true
				found.add(subject, due[subject]) // it stays owed until a reading shows it gone
			}
		}
		if !holds {
			continue
		}
		index.modified = time.Time{}
		if err := cmp.Or(ctx.Err(), e.Disk.voidDeleted(block, due)); err != nil {
			return err
		}
	}
	if err := e.Disk.eraseReports(stream, due); err != nil {
		return err
	}
	s.owed = found
	return nil
}

func (d Disk) voidDeleted(block string, due deletions) error {
	return d.overwrite(block, func(data []byte) (places []place) {
		for r := range checkerOf(block).records(data) {
			if r.raw != nil && r.seq() < due[string(r.subject())] {
				places = append(places, place{r.offset, r.size(), r.seq()})
			}
		}
		return places
	})
}

// update reads the blocks that have changed, and returns the deletions in them.
func (s *streamIndex) update(ctx context.Context, dir string) (deletions, error) {
	found := deletions{}
	files, err := newSurvey(dir)
	if err != nil {
		return found, err
	}
	blocks := make(map[string]*blockIndex, len(files.blocks))
	for _, block := range files.blocks {
		index, err := refresh(s.blocks[block], block, found)
		if err == nil {
			blocks[block] = index
		}
		if err := cmp.Or(ctx.Err(), unlessGone(err)); err != nil {
			return found, err
		}
	}
	s.blocks = blocks
	return found, nil
}

func refresh(old *blockIndex, block string, found deletions) (*blockIndex, error) {
	info, err := os.Stat(block)
	if err != nil || old != nil && old.size == info.Size() && old.modified.Equal(info.ModTime()) {
		return old, err
	}
	data, err := readBlock(block)
	if err != nil {
		return nil, err
	}
	index := &blockIndex{size: info.Size(), modified: info.ModTime(), pieces: map[string]uint64{}}
	seen := map[uint64]bool{}
	for r := range checkerOf(block).records(data) {
		index.damaged = index.damaged || !r.intact
		if r.raw == nil {
			continue
		}
		if hash := maphash.Bytes(subjectSeed, r.subject()); !seen[hash] {
			seen[hash] = true
			index.firsts = append(index.firsts, first{hash, r.seq()})
		}
		if r.intact {
			index.note(r.raw, found)
		}
	}
	index.firsts = slices.Clip(index.firsts)
	return index, nil
}

func (b *blockIndex) note(r raw, found deletions) {
	subject := string(r.subject())
	header, data := r.message()
	effect := store.EffectOf(subject, header, data)
	if effect.Replaces {
		found.add(subject, r.seq())
	}
	switch {
	case effect.IsPiece:
		b.pieces[subject] = r.seq()
	case effect.DeletesPieces:
		found.add(effect.Pieces, r.seq())
	case effect.Pieces != "":
		b.claimed = append(b.claimed, effect.Pieces)
	}
}

// abandon finds the pieces of large bodies whose writing was cut short. Nothing says whose
// they are, so no deletion would reach them.
func (e *Eraser) abandon(ctx context.Context, s *streamIndex) (err error) {
	lasts := map[string]uint64{}
	for _, index := range s.blocks {
		if index.damaged { // that may be the record that claims them
			return nil
		}
		for subject, seq := range index.pieces {
			lasts[subject] = max(lasts[subject], seq)
		}
	}
	for _, index := range s.blocks {
		for _, subject := range index.claimed {
			delete(lasts, subject)
		}
	}
	unclaimed := map[piece]time.Time{}
	for subject, seq := range lasts {
		if s.owed[subject] > seq {
			continue
		}
		since := cmp.Or(s.unclaimed[piece{subject, seq}], time.Now())
		unclaimed[piece{subject, seq}] = since
		if err == nil && time.Since(since) > abandonAfter {
			err = e.Abandon(ctx, subject)
		}
	}
	s.unclaimed = unclaimed
	return err
}

// EraseLog voids the entries that a replication log has dropped. They are copies of what was
// written to its stream. First returns the sequence of the first entry that the log still has.
func (e *Eraser) EraseLog(dir string, first func() uint64) error {
	files, err := newSurvey(dir)
	reached := false
	for i := 0; err == nil && !reached && i < len(files.blocks); i++ {
		block := files.blocks[i]
		err = e.Disk.overwrite(block, func(data []byte) (places []place) {
			kept := first() // asked after the reading, since a log that starts again reuses sequences
			for r := range checkerOf(block).records(data) {
				if !r.intact {
					continue
				}
				if r.seq() >= kept {
					reached = true
					break
				}
				places = append(places, place{r.offset, r.size(), r.seq()})
			}
			return places
		})
	}
	return err
}
