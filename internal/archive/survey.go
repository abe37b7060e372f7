package archive

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A cure is the best that can be done about a fault.
type cure string

const (
	// repaired has a flipped bit put back, which loses nothing.
	repaired cure = "repaired"
	// voided loses one record, and stops the session whose it was.
	voided cure = "voided"
	// cut loses bytes that may have held any session's last frames.
	cut cure = "cut"
	// shortened is no cure: the stream has lost its end, which was at Seq.
	shortened cure = "shortened"
)

// fault is a stretch of a block file that fails its checksum.
type fault struct {
	Block  string `json:"block"`
	Offset int    `json:"offset"`
	Size   int    `json:"size"`
	Cure   cure   `json:"cure"`
	// Subject and Seq are unknown for a cut.
	Subject string `json:"subject,omitempty"`
	Seq     uint64 `json:"seq,omitempty"`
	// Lost holds the bytes that the cure replaces, unless it is a repair.
	Lost []byte `json:"lost,omitempty"`

	// perilous says that JetStream would cut the block off here even while it runs.
	perilous bool
	// report is the file that tells of the fault, once it is cured.
	report string
}

// The subjects of a frame, and of a piece of a large body. Each belongs to one session.
var (
	frameSubject = regexp.MustCompile(`^pipeline\.log\.[0-9a-f]\.[0-9a-f]{32}$`)
	pieceSubject = regexp.MustCompile(`^\$O\.\w+\.C\.\w+$`)
)

// survey goes through one stream's block files, in order.
type survey struct {
	stream string
	blocks []string
	// seq is that of the latest record.
	seq uint64
}

func newSurvey(dir string) (*survey, error) {
	s := &survey{stream: filepath.Base(dir)}
	entries, err := os.ReadDir(filepath.Join(dir, "msgs"))
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".blk" {
			s.blocks = append(s.blocks, filepath.Join(dir, "msgs", entry.Name()))
		}
	}
	slices.SortFunc(s.blocks, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return s, unlessGone(err)
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// examine returns a block's faults, and its bytes as they would be once those are cured.
// One that is open may end with a torn write, which is left for JetStream to drop.
func (s *survey) examine(block string, open bool) (faults []fault, cured []byte, err error) {
	data, err := readBlock(block)
	c, cured := newChecker(s.stream, strings.TrimSuffix(filepath.Base(block), ".blk")), data[:0]
	for at := 0; at < len(data); {
		r := raw(data[at:])
		if !c.intact(r) {
			f, torn := s.diagnose(c, r, block, open)
			if torn {
				return faults, append(cured, r...), nil
			}
			f.Block, f.Offset = block, at
			if faults = append(faults, f); f.Cure == cut {
				at += f.Size
				continue
			}
		}
		if r.seq()&removal == 0 {
			s.seq = r.seq() &^ erasure
		}
		at += r.size()
		cured = append(cured, r[:r.size()]...)
	}
	return faults, cured, unlessGone(err)
}

// diagnose cures the record in memory, unless it has to be cut.
func (s *survey) diagnose(c checker, rest raw, block string, open bool) (f fault, torn bool) {
	r := rest[:c.skip(rest)]
	after, before := rest[len(r):], slices.Clone(r)
	if c.repair(r) {
		moved := !bytes.Equal(r[:prefixBytes], before[:prefixBytes])
		return fault{Cure: repaired, Size: r.size(), Subject: string(r.subject()), Seq: r.seq(), perilous: moved}, false
	}
	last := open && len(after) == 0
	if last && r.beforeTorn() {
		r = r[:r.size()]
	} else if last && r.torn() {
		return f, true
	}
	if !s.identifies(r, after, block) {
		return fault{Cure: cut, Size: len(r), Lost: before[:len(r)], perilous: true}, false
	}
	c.void(r)
	return fault{Cure: voided, Size: len(r), Subject: string(r.subject()), Seq: r.seq(), Lost: before[:len(r)]}, false
}

// firstFrame knows a session's first by its number. A damaged pack does not show that, but its header
// says that the subject was empty.
var firstFrame = regexp.MustCompile(`\{"v":\d+,"n":1,|Last-Subject-Sequence: 0\r\n(.+\r\n)*\r\n[^{]`)

// identifies reports whether damaged bytes are one record whose sequence and subject can
// be believed, because other records bear them out.
func (s *survey) identifies(r, after raw, block string) bool {
	if r.size() != len(r) || !frameSubject.Match(r.subject()) && !pieceSubject.Match(r.subject()) {
		return false
	}
	if r.seq() != s.seq+1 && (len(after) == 0 || r.seq()+1 != after.seq()) {
		return false
	}
	// Whoever's first frame this was, nothing of that session can be served without it.
	if firstFrame.Match(r.content()) {
		return true
	}
	return slices.ContainsFunc(s.blocks, func(other string) bool {
		data, _ := os.ReadFile(other) // what cannot be read bears nothing out
		mentions := bytes.Count(data, r.subject())
		if other == block {
			mentions -= bytes.Count(r, r.subject())
		}
		return mentions > 0
	})
}
