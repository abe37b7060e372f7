// Package compress packs frames for the disk.
//
// A pack is a byte for its kind, the length of the rest as a uvarint, and the rest. No JSON text
// begins as a pack does. The log holds packs, so what has been written here must unpack for good.
package compress

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// The kinds of pack. Zstandard gives a quarter less than S2, but takes some 20 µs to start, which
// is too much for a plain turn's two frames. So S2 takes what has up to maxS2Bytes.
const (
	kindS2   = 1
	kindZstd = 2

	maxS2Bytes   = 4 << 10
	windowBytes  = 512 << 10
	dictionaryID = 1
)

// maxPackBytes bounds a pack's content, and so the memory that a damaged one can ask for.
const maxPackBytes = 32 << 20

var s2Dictionary = s2.MakeDict(dictionaryBytes, nil)

// A coder serves one call at a time. They are pooled so that no turn waits for one that has a large body.
var (
	encoders = sync.Pool{New: func() any {
		encoder, _ := zstd.NewWriter(nil, // the options are valid
			zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(windowBytes),
			zstd.WithEncoderDictRaw(dictionaryID, dictionaryBytes),
			zstd.WithAllLitEntropyCompression(true), // for base64, which has no repeats
			zstd.WithEncoderCRC(false),              // whatever holds a pack has its own checksum
		)
		return encoder
	}}
	decoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, // the options are valid
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPackBytes), zstd.WithDecoderDictRaw(dictionaryID, dictionaryBytes),
		)
		return decoder
	}}
)

// Pack appends content to dst as one pack, or as a row of them if it is too large for one.
func Pack(dst, content []byte) []byte {
	for ; len(content) > maxPackBytes; content = content[maxPackBytes:] {
		dst = Pack(dst, content[:maxPackBytes])
	}
	if len(content) <= maxS2Bytes {
		return appendPack(dst, kindS2, appendS2(make([]byte, 0, len(content)/2), content))
	}
	encoder := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(encoder)
	return appendPack(dst, kindZstd, encoder.EncodeAll(content, make([]byte, 0, len(content)/3)))
}

func appendPack(dst []byte, kind byte, rest []byte) []byte {
	dst = append(slices.Grow(dst, 1+binary.MaxVarintLen32+len(rest)), kind)
	return append(binary.AppendUvarint(dst, uint64(len(rest))), rest...)
}

// IsPack reports whether data begins as a pack does.
func IsPack(data []byte) bool { return len(data) > 0 && (data[0] == kindS2 || data[0] == kindZstd) }

// Unpack appends the content of a row of packs to dst.
func Unpack(dst, packs []byte) (_ []byte, err error) {
	for len(packs) > 0 {
		start, end := bounds(packs)
		if start == 0 || end > len(packs) {
			return nil, errors.New("a pack is damaged or cut short")
		}
		if dst, err = decode(dst, packs[0], packs[start:end]); err != nil {
			return nil, fmt.Errorf("a pack is damaged: %w", err)
		}
		packs = packs[end:]
	}
	return dst, nil
}

// Size returns the size of the content of a row of packs without unpacking it, or the length of any other data.
func Size(data []byte) (size int) {
	for {
		start, end := bounds(data)
		if start == 0 || end > len(data) {
			return size + len(data)
		}
		size += contentSize(data[0], data[start:end])
		data = data[end:]
	}
}

// contentSize is 0 for a pack whose start is damaged.
func contentSize(kind byte, rest []byte) int {
	if kind == kindS2 {
		size, _ := s2.DecodedLen(rest)
		return size
	}
	var header zstd.Header
	if header.Decode(rest) != nil {
		return 0
	}
	return int(min(header.FrameContentSize, maxPackBytes))
}

// bounds returns where the rest of the first pack starts and claims to end, or zeros.
func bounds(data []byte) (start, end int) {
	if !IsPack(data) {
		return 0, 0
	}
	length, n := binary.Uvarint(data[1:])
	if n <= 0 || length > 2*maxPackBytes { // noise grows a little when it is packed
		return 0, 0
	}
	return 1 + n, 1 + n + int(length)
}

// decode may have appended a part of the content when it fails.
func decode(dst []byte, kind byte, rest []byte) ([]byte, error) {
	if kind == kindZstd {
		decoder := decoders.Get().(*zstd.Decoder)
		defer decoders.Put(decoder)
		content, err := decoder.DecodeAll(rest, dst[len(dst):]) // it would count what dst has toward its limit
		if len(dst) == 0 {
			return content, err
		}
		return append(dst, content...), err
	}
	size, err := s2.DecodedLen(rest)
	if err != nil || size > maxS2Bytes {
		return dst, s2.ErrCorrupt
	}
	grown := slices.Grow(dst, size)[:len(dst)+size]
	clear(grown[len(dst):])
	_, err = s2Dictionary.Decode(grown[len(dst):], rest)
	return grown, err
}
