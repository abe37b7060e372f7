package tokens

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	picture "image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

func encode(file string) string { return base64.StdEncoding.EncodeToString([]byte(file)) }

func zeros(n int) string { return strings.Repeat("\x00", n) }

func little(n uint32) string { return string(binary.LittleEndian.AppendUint32(nil, n)) }

func big(n uint32) string { return string(binary.BigEndian.AppendUint32(nil, n)) }

func objectStream(objects string) string {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write([]byte(objects))
	_ = w.Close()
	return "9 0 obj<</Type/ObjStm/Filter/FlateDecode>>stream\r\n" + packed.String() + "\nendstream endobj\n"
}

func TestImagesCountByTheirDimensions(t *testing.T) {
	var asPNG, asJPEG, asGIF bytes.Buffer
	drawn := picture.NewGray(picture.Rect(0, 0, 1400, 700))
	require.NoError(t, png.Encode(&asPNG, drawn))
	require.NoError(t, jpeg.Encode(&asJPEG, drawn, nil))
	require.NoError(t, gif.Encode(&asGIF, drawn, nil))
	header := func(width, height uint32) string { return "\x89PNG" + zeros(12) + big(width) + big(height) + zeros(9) }
	const webp = "RIFF....WEBPVP8"
	for name, tc := range map[string]struct {
		file string
		want int
	}{
		"PNG": {asPNG.String(), 1250}, "JPEG": {asJPEG.String(), 1250}, "GIF": {asGIF.String(), 1250},
		"lossy WebP":    {webp + " " + zeros(10) + little(1400|700<<16), 1250},
		"lossless WebP": {webp + "L" + zeros(5) + little(1399|699<<14) + zeros(5), 1250},
		"extended WebP": {webp + "X" + zeros(8) + little(1399)[:3] + little(699)[:3], 1250},
		"an icon":       {header(16, 16), 255},
		"a photograph":  {header(4032, 3024), 4784},
		"a strip":       {header(25760, 2800), 920},
		"the largest":   {header(1<<32-1, 1<<32-1), 4784},
		"no image":      {zeros(99), unseenAttachment},
	} {
		assert.Equal(t, tc.want, image(encode(tc.file)), name)
	}
}

func TestFilesCountByTheirPagesOrSeconds(t *testing.T) {
	const page, tree = "<</Type /Page/Parent 1 0 R>>\n", "<</Type/Pages/Count 3>>\n"
	pages := strings.Repeat(page, 3)
	for name, tc := range map[string]struct {
		media, file string
		want        int
	}{
		"a PDF":              {"", "%PDF-1.4\n" + tree + pages + zeros(1<<20), 3 * perPage},
		"a packed PDF":       {"", "%PDF-1.7\n" + objectStream(tree+page) + objectStream(page+page), 3 * perPage},
		"a revised PDF":      {"", "%PDF-1.4\n" + tree + pages + pages, 3 * perPage},
		"a long outline":     {"", "%PDF-1.4\n" + tree + pages + "<</Type/Outlines/Count 80>>", 3 * perPage},
		"an encrypted PDF":   {"", "%PDF-1.7\n/ObjStm stream\n" + zeros(500<<10), 3 * perPage},
		"text":               {"text/plain", strings.Repeat(" word", 500), 500},
		"WAV":                {"", "RIFF....WAVEfmt " + zeros(12) + little(16000) + zeros(20*16000), 20 * perAudioSecond},
		"a WAV that lies":    {"", "RIFF....WAVEfmt " + zeros(12) + little(1) + zeros(2000), 20 * perAudioSecond},
		"FLAC":               {"", "fLaC" + zeros(14) + big(44100<<12) + big(20*44100) + zeros(9000), 20 * perAudioSecond},
		"Opus":               {"", "OggS" + zeros(24) + "OpusHead" + zeros(9000) + "OggS.." + little(20*48000) + zeros(9), 20 * perAudioSecond},
		"Vorbis":             {"", "OggS\x01vorbis" + zeros(5) + little(8000) + zeros(9000) + "OggS.." + little(20*8000), 20 * perAudioSecond},
		"M4A":                {"audio/mp4", "....ftyp" + zeros(9000) + "mvhd" + zeros(12) + big(600) + big(20*600), 20 * perAudioSecond},
		"video":              {"video/mp4", "....ftyp" + zeros(9000) + "mvhd" + zeros(12) + big(600) + big(20*600), 20 * perVideoSecond},
		"MP3 of mixed rates": {"", "ID3...\x00\x00\x00\x02.." + strings.Repeat("\xff\xfb\x94"+zeros(381)+"\xff\xfb\x14"+zeros(93), 417), 20 * perAudioSecond},
		"raw samples":        {"audio/pcm16", zeros(20 * 48000), 20 * perAudioSecond},
		"an unknown codec":   {"audio/webm", zeros(20 * 8000), 20 * perAudioSecond},
	} {
		assert.InDelta(t, tc.want, attachment(tc.media, encode(tc.file)), 15, name)
	}
}

func TestEachAPIsFormOfABlockCountsAlike(t *testing.T) {
	pdf := encode("%PDF-1.4\n" + strings.Repeat("<</Type/Page>>", 5) + zeros(9000))
	words, sealed := strings.Repeat(" word", 500), randomBase64(8<<10)
	for _, tc := range []struct {
		form, filling string
		want          int
	}{
		{`{"openai":{"type":"file","file":{"file_data":"data:application/pdf;base64,%s"}}}`, pdf, 5 * perPage},
		{`{"openai":{"type":"file","file":{"file_data":"%s"}}}`, pdf, 5 * perPage},
		{`{"responses":{"part":{"type":"input_file","file_data":"data:application/pdf;base64,%s"}}}`, pdf, 5 * perPage},
		{`{"anthropic":{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"%s"}}}`, pdf, 5 * perPage},
		{`{"anthropic":{"type":"web_fetch_tool_result","content":{"content":{"source":{"type":"base64","data":"%s"}}}}}`, pdf, 5 * perPage},
		{`{"anthropic":{"type":"document","source":{"type":"text","media_type":"text/plain","data":"%s"}}}`, words, 500},
		{`{"anthropic":{"type":"search_result","content":[{"type":"text","text":"%s"}]}}`, words, 500},
		{`{"responses":{"part":{"type":"input_file","file_data":"data:text/plain;base64,%s"}}}`, encode(words), 500},
		{`{"anthropic":{"type":"document","source":{"type":"url","url":"https://%s"}}}`, "a.test", unseenAttachment},
		{`{"responses":{"part":{"type":"input_file","file_id":"%s"}}}`, "file_1", unseenAttachment},
		{`{"responses":{"item":{"type":"web_search_call","action":{"sources":[{"type":"url","url":"https://%s"}]}}}}`, "a.test", 0},
		{`{"anthropic":{"type":"web_search_tool_result","content":[{"encrypted_content":"%s"}]}}`, sealed, 0},
		{`{"responses":{"item":{"type":"compaction","encrypted_content":"%s"}}}`, sealed, 0},
	} {
		block := engine.Block{Type: "opaque", Extra: engine.JSON(fmt.Sprintf(tc.form, tc.filling))}
		assert.InDelta(t, tc.want+20, Message(engine.Message{Content: []engine.Block{block}}), 20, tc.form)
	}
}

func TestAnyFileIsCountedInLinearTime(t *testing.T) {
	const size = 4 << 20
	start := time.Now()
	for _, unit := range []string{"/ObjStm stream\nx\x9c", "/ObjStm", "/Type ", "/Count 99999999999999999999", " ", objectStream(zeros(1 << 20))} {
		assert.Positive(t, attachment("", encode("%PDF-"+strings.Repeat(unit, size/len(unit)))))
	}
	nested := engine.JSON(strings.Repeat(`{"a":`, 900) + `"` + strings.Repeat(" word", size/5) + `"` + strings.Repeat("}", 900))
	assert.Greater(t, value(nested, 0), size/6)
	assert.Less(t, time.Since(start), 20*time.Second)
}

func FuzzAttachment(f *testing.F) {
	for _, start := range []string{"%PDF-/Type/Page", "RIFF....WAVEfmt ", "fLaC", "OggS", "....ftypmvhd\x01", "ID3", "\xff\xfb\x94", "\xff\xd8", "\x89PNG"} {
		f.Add(start + strings.Repeat("\xff", 50))
	}
	f.Fuzz(func(t *testing.T, file string) {
		count := attachment("", encode(file))
		require.True(t, count >= 0 && count <= maxImageTokens+len(file)*perPage, count)
	})
}
