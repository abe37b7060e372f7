package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// Disk is a node's own copy of the streams, as the embedded NATS keeps it. The zero value
// stands for one that is out of reach, and has no faults.
//
// JetStream hides a record that fails its checksum. After a crash it also cuts the block
// file off there, with every session's later frames, and leaves no trace. So the files
// are checked here, and mended before it opens them.
type Disk struct {
	// Folder is the data folder. In it, Streams has a folder for each stream, and Reports a file
	// for each fault that was cured.
	Folder, Streams, Reports string
}

// ErrUnmendable marks damage that an operator has to decide on.
var ErrUnmendable = errors.New("the log is damaged")

// Mend cures the faults that it safely can, and stops at any other with [ErrUnmendable].
// Replicated says that other nodes have copies. No server may have the files open.
func (d Disk) Mend(replicated bool, logger *slog.Logger) error {
	_, err := d.cure(logger, func(f fault) error {
		switch {
		case replicated && f.Cure != repaired: // the other copies have what this one would lose
			return fmt.Errorf("%w on this node, at byte %d of %s", ErrUnmendable, f.Offset, f.Block)
		case f.Cure == cut:
			return fmt.Errorf("%w: %d bytes at byte %d of %s are unreadable, and any session may have had its last frames there", ErrUnmendable, f.Size, f.Offset, f.Block)
		}
		return nil
	})
	return err
}

// Salvage is like [Disk.Mend], but cures every fault, whatever is lost. It returns their number.
func (d Disk) Salvage(logger *slog.Logger) (int, error) {
	return d.cure(logger, func(fault) error { return nil })
}

func (d Disk) cure(logger *slog.Logger, allow func(fault) error) (n int, err error) {
	defer d.Hold()()
	if err := errors.Join(d.removeLeftovers(), d.resume()); err != nil {
		return 0, err
	}
	err = d.eachBlock(func(s *survey, block string) error {
		faults, cured, err := s.examine(block, block == s.blocks[len(s.blocks)-1])
		for _, f := range faults {
			if err := allow(f); err != nil {
				return err
			}
		}
		if err != nil || len(faults) == 0 {
			return err
		}
		for _, f := range faults { // first, so that no crash can hide a cure
			if f.report, err = d.keep(s.stream, f); err != nil {
				return err
			}
			logger.Error("a stored record was damaged", "cure", f.Cure, "subject", f.Subject, "report", f.report)
		}
		n += len(faults)
		// JetStream's index may count what is gone, or leave out what it could not read.
		if err := unlessGone(os.Remove(filepath.Join(filepath.Dir(block), "index.db"))); err != nil {
			return err
		}
		return replaceFile(block, cured)
	})
	return n, err
}

func (d Disk) eachBlock(visit func(s *survey, block string) error) error {
	streams, err := os.ReadDir(d.Streams)
	if err != nil {
		return unlessGone(err)
	}
	for _, stream := range streams {
		if !stream.IsDir() {
			continue
		}
		s, err := newSurvey(filepath.Join(d.Streams, stream.Name()))
		for i := 0; err == nil && i < len(s.blocks); i++ {
			err = visit(s, s.blocks[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d Disk) keep(stream string, f fault) (path string, err error) {
	if err := os.MkdirAll(d.Reports, 0o700); err != nil {
		return "", err
	}
	text, _ := json.Marshal(f) // it holds nothing that can fail
	name := fmt.Sprintf("%s-%s-%s-%d.json", time.Now().UTC().Format("20060102T150405.000"), stream, filepath.Base(f.Block), f.Offset)
	if f.Cure == shortened { // every start that is refused finds the same
		name = fmt.Sprintf("%s-reached-%d.json", stream, f.Seq)
	}
	path = filepath.Join(d.Reports, name)
	return path, replaceFile(path, text)
}

// replaceFile leaves either the old content or the new, whenever the power fails.
func replaceFile(path string, content []byte) error {
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = dir.Sync() // not every system can
	return dir.Close()
}
