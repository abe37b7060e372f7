package tokens

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"io"
	"strconv"
)

const (
	// These bound the work on a file that unpacks to far more than itself, or has streams beyond number.
	maxUnpackedRatio, maxObjectStreams = 32, 2000
	maxUnpackedBytes                   = 16 << 20

	pdfSpace = " \t\r\n\f\x00"
)

// pdfPages is 0 if the pages cannot be found, as in an encrypted file. It follows no references. A revised
// file has some pages twice, and an outline has a count too, so the lesser of the two measures is the closer.
func pdfPages(file []byte) int {
	objects, largestCount := 0, 0
	for _, part := range [][]byte{file, packedObjects(file)} {
		eachValue(part, "/Type", func(value []byte) {
			if has(value, 0, "/Page") && len(value) > len("/Page") && bytes.IndexByte([]byte(pdfSpace+"/>"), value[len("/Page")]) >= 0 {
				objects++
			}
		})
		eachValue(part, "/Count", func(value []byte) {
			value = value[:min(len(value), 6)]
			count, _ := strconv.Atoi(string(value[:len(value)-len(bytes.TrimLeft(value, "0123456789"))]))
			largestCount = max(largestCount, count)
		})
	}
	const maxPages = 100_000
	return min(objects, cmp.Or(largestCount, objects), maxPages)
}

// eachValue passes on what follows each use of a key.
func eachValue(data []byte, key string, take func(value []byte)) {
	for {
		_, rest, found := bytes.Cut(data, []byte(key))
		if !found {
			return
		}
		data = bytes.TrimLeft(rest, pdfSpace)
		take(data)
	}
}

// packedObjects returns the contents of a file's compressed object streams, end to end.
func packedObjects(file []byte) []byte {
	var unpacked bytes.Buffer
	limit := min(len(file)*maxUnpackedRatio, maxUnpackedBytes)
	for range maxObjectStreams {
		_, file, _ = bytes.Cut(file, []byte("/ObjStm"))
		_, file, _ = bytes.Cut(file, []byte("stream"))
		if len(file) == 0 || unpacked.Len() >= limit {
			break
		}
		rest := bytes.NewReader(bytes.TrimLeft(file, pdfSpace))
		if stream, err := zlib.NewReader(rest); err == nil {
			_, _ = io.CopyN(&unpacked, stream, int64(limit-unpacked.Len())) // what a damaged stream has given still counts
		}
		file = file[len(file)-rest.Len():]
	}
	return unpacked.Bytes()
}
