package projections

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/turnpipe/turnpipe/events"
)

// sessionKeyBytes is the length of every [sessionKey], so none is a prefix of another.
const sessionKeyBytes = len(events.SubjectID{})

// sessionKey stands for a subject in the keys of which a session has many.
func sessionKey(subject string) []byte {
	if id, ok := events.ParseSubject(subject); ok {
		return id[:]
	}
	sum := sha256.Sum256([]byte(subject)) // someone else has published to the stream
	return sum[:sessionKeyBytes:sessionKeyBytes]
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendBytes[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// fields is what remains of a value that was written with [appendNumbers] and [appendBytes].
// Its methods panic as [unseal] does.
type fields []byte

func (f *fields) number() uint64 {
	number, n := binary.Uvarint(*f)
	if n <= 0 {
		panic("a value is cut short")
	}
	*f = (*f)[n:]
	return number
}

// bytes returns nil for an empty field.
func (f *fields) bytes() []byte {
	n := f.number()
	if n == 0 {
		return nil
	}
	field := (*f)[:n:n]
	*f = (*f)[n:]
	return field
}

func (f *fields) text() string { return string(f.bytes()) }
