package archive

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Rescue is for a block that the running server is about to cut off at its first fault.
// It puts flipped bits back, which averts that, or else keeps what will be cut. The server
// must be held up meanwhile.
func (d Disk) Rescue(block string) error {
	dir := filepath.Dir(filepath.Dir(block))
	if filepath.Dir(dir) != d.Streams {
		return nil
	}
	s := &survey{stream: filepath.Base(dir)}
	faults, cured, err := s.examine(block, true)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(block, os.O_WRONLY, 0) // in place, since the server has it open
	if err != nil {
		return err
	}
	defer file.Close()
	for _, f := range faults {
		if f.Cure != repaired {
			data, err := os.ReadFile(block)
			if err == nil {
				rest := data[min(f.Offset, len(data)):]
				_, err = d.keep(s.stream, fault{Block: block, Offset: f.Offset, Size: len(rest), Cure: cut, Lost: rest})
			}
			return errors.Join(err, file.Sync())
		}
		if _, err := d.keep(s.stream, f); err != nil {
			return err
		}
		if _, err := file.WriteAt(cured[f.Offset:][:f.Size], int64(f.Offset)); err != nil {
			return err
		}
	}
	return file.Sync()
}

// ReportShortened leaves word for [Deployment.Verify] that a stream once reached that sequence.
func (d Disk) ReportShortened(stream string, reached uint64) error {
	_, err := d.keep(stream, fault{Block: filepath.Join(d.Streams, stream, "msgs"), Cure: shortened, Seq: reached})
	return err
}

// Removable is a stream's [store.Config.Removable]. If a removal leaves a corrupt record
// first in the newest block, JetStream forgets the rest of that block at the next write.
func (d Disk) Removable(stream string) error {
	s, err := newSurvey(filepath.Join(d.Streams, stream))
	if err != nil || len(s.blocks) == 0 {
		return err
	}
	newest := s.blocks[len(s.blocks)-1]
	faults, _, err := s.examine(newest, true)
	if len(faults) > 0 {
		return fmt.Errorf("a record is damaged at byte %d of %s: restart the gateway, which mends it, and then delete the session", faults[0].Offset, newest)
	}
	return err
}
