package tokens

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

const (
	// unseenAttachment is for one that is only linked, or whose size cannot be read: a page, or a common image.
	unseenAttachment = 1600
	// perPage covers a page's text and its picture, both of which a model is given.
	perPage = 2000
	// These are Gemini's rates, which are the highest.
	perAudioSecond, perVideoSecond = 32, 300

	// These stand in where a file does not say how long it is.
	bytesPerPage        = 200 << 10
	audioBytesPerSecond = 8000
	videoBytesPerSecond = 250_000
	// pcmBytesPerSecond is that of OpenAI's raw audio: 16 bits at 24 kHz.
	pcmBytesPerSecond = 48_000
	// leastBytesPerSecond is below any codec's rate. It bounds what a header can claim.
	leastBytesPerSecond = 100
)

// attachment counts a file in base64. Its own bytes say what it is, and else its media type does.
func attachment(media, encoded string) int {
	// What comes before an error is enough to tell the kind. Streamed audio has padding in its middle.
	data, _ := base64.StdEncoding.DecodeString(encoded)
	size := float64(base64.StdEncoding.DecodedLen(len(encoded)))
	if count := imageOf(bytes.NewReader(data)); count > 0 {
		return count
	}
	pages := 1 + int(size)/bytesPerPage
	if bytes.Contains(data[:min(len(data), 1024)], []byte("%PDF-")) {
		return perPage * cmp.Or(pdfPages(data), pages)
	}
	seconds := min(duration(data), size/leastBytesPerSecond)
	switch {
	case strings.HasPrefix(media, "video/"):
		return 1 + int(perVideoSecond*cmp.Or(seconds, size/videoBytesPerSecond))
	case strings.HasPrefix(media, "audio/pcm"):
		return 1 + int(perAudioSecond*cmp.Or(seconds, size/pcmBytesPerSecond))
	case strings.HasPrefix(media, "audio/"), seconds > 0:
		return 1 + int(perAudioSecond*cmp.Or(seconds, size/audioBytesPerSecond))
	case strings.HasPrefix(media, "image/"):
		return unseenAttachment
	case len(data) > 0 && utf8.Valid(data) && bytes.IndexByte(data, 0) < 0:
		return Text(string(data))
	}
	return perPage * pages
}
