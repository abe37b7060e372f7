package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"regexp"

	"github.com/minio/highwayhash"
)

// A block file is JetStream's, and is a row of records. All numbers are little-endian:
//
//	size(4) sequence(8) time(8) subject size(2) subject [header size(4) header] data checksum(8)
//
// The size's top bit says that there is a header. The checksum leaves out all three
// sizes, so they are checked against what they measure.
const (
	prefixBytes   = 22
	checksumBytes = 8
	hasHeader     = 1 << 31
	// removal marks the sequence of a record that only says that another is removed, and
	// erasure that of one which has been overwritten.
	removal, erasure = 1 << 62, 1 << 63

	maxRecordBytes  = 32 << 20
	maxSubjectBytes = 256
	sectorBytes     = 512

	// Finding a flipped bit takes time that grows with the square of the record's size. So
	// above maxSearchBytes, only the first leadBytes and the checksum are searched.
	maxSearchBytes = 16 << 10
	leadBytes      = 256
)

var (
	little = binary.LittleEndian
	// knownSubject finds where a subject ends, in a record that has no header to show it.
	knownSubject = regexp.MustCompile(`^(pipeline\.log\.[0-9a-f]\.([0-9a-f]{32}|note)|\$O\.\w+\.C\.\w{22})`)
)

// raw is a block's bytes from the start of a record, which may be damaged or cut short.
type raw []byte

// size returns the size that the record claims, or 0 if no record could have it.
func (r raw) size() int {
	if len(r) < prefixBytes {
		return 0
	}
	size, subject := int(little.Uint32(r)&^hasHeader), int(little.Uint16(r[20:]))
	if size > maxRecordBytes || subject > maxSubjectBytes || size < prefixBytes+subject+checksumBytes {
		return 0
	}
	return size
}

// complete reports whether all the bytes that the record claims are there. The methods
// below need that.
func (r raw) complete() bool { return r.size() > 0 && r.size() <= len(r) }

func (r raw) seq() uint64 { return little.Uint64(r[4:]) }

func (r raw) subject() []byte { return r[prefixBytes:][:little.Uint16(r[20:])] }

// content is all between the subject and the checksum.
func (r raw) content() []byte { return r[prefixBytes+len(r.subject()) : r.size()-checksumBytes] }

// message splits the content of an intact record.
func (r raw) message() (header, data []byte) {
	content := r.content()
	if little.Uint32(r)&hasHeader == 0 {
		return nil, content
	}
	end := 4 + little.Uint32(content)
	return content[4:end], content[end:]
}

// torn reports whether a stream's last bytes look like a write that never finished, and
// so was never acknowledged. A killed process leaves it short. A power cut can also leave
// zeros where it did not reach the disk, and what is stored is text or compressed.
func (r raw) torn() bool {
	var zeros [sectorBytes]byte
	return len(r) < prefixBytes || r.size() > len(r) ||
		bytes.HasPrefix(r, zeros[:checksumBytes]) || bytes.HasSuffix(r, zeros[:checksumBytes]) || bytes.Contains(r, zeros[:])
}

// beforeTorn reports whether the record was written whole, and the write after it was not.
func (r raw) beforeTorn() bool {
	return r.complete() && r.size() < len(r) && len(bytes.TrimRight(r, "\x00")) >= r.size() && !r[:r.size()].torn() && r[r.size():].torn()
}

// checker computes the checksums of one block.
type checker struct{ hash hash.Hash64 }

func newChecker(stream, block string) checker {
	key := sha256.Sum256([]byte(stream + "-" + block))
	h, _ := highwayhash.New64(key[:]) // the key has the right size
	return checker{h}
}

func (c checker) sum(r raw, content []byte) uint64 {
	c.hash.Reset()
	for _, part := range [][]byte{r[4:20], r.subject(), content} {
		_, _ = c.hash.Write(part) // a hash takes everything
	}
	return c.hash.Sum64()
}

func (c checker) intact(r raw) bool {
	if !r.complete() {
		return false
	}
	content := r.content()
	if little.Uint32(r)&hasHeader != 0 {
		if len(content) < 4 {
			return false
		}
		header := uint64(little.Uint32(content))
		if content = content[4:]; header > uint64(len(content)) || !bytes.HasSuffix(content[:header], []byte("\r\n\r\n")) {
			return false
		}
	} else if subject := knownSubject.Find(r[prefixBytes:r.size()]); subject != nil && len(subject) != len(r.subject()) {
		return false
	}
	return c.sum(r, content) == little.Uint64(r[r.size()-checksumBytes:])
}

// skip returns how many bytes come before the next intact record, or the end.
func (c checker) skip(r raw) (n int) {
	for n < len(r) && !c.intact(r[n:]) {
		n++
	}
	return n
}

// repair looks for the one bit whose flipping makes the record intact, and leaves it flipped.
func (c checker) repair(r raw) bool {
	search := func(part []byte) bool {
		for bit := range 8 * len(part) {
			if part[bit/8] ^= 1 << (bit % 8); c.intact(r) {
				return true
			}
			part[bit/8] ^= 1 << (bit % 8)
		}
		return false
	}
	if search(r[:min(len(r), leadBytes)]) {
		return true
	}
	switch size := r.size(); {
	case !r.complete() || size <= leadBytes:
		return false
	case size > maxSearchBytes:
		return search(r[size-checksumBytes : size])
	default:
		return search(r[leadBytes:size])
	}
}

// void makes an intact record that keeps its place and subject, and holds only spaces. No
// frame or large body can be read from that, so its session is stopped and no other.
func (c checker) void(r raw) {
	content := r.content()
	copy(content, bytes.Repeat([]byte(" "), len(content)))
	little.PutUint32(r, uint32(r.size()))
	little.PutUint64(r[r.size()-checksumBytes:], c.sum(r, content))
}
