package e2e

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// okReplies has a plain reply in each API.
var okReplies = map[string]string{
	"openai":    `{"choices":[{"index":0,"message":{"role":"assistant","content":"OK"},"finish_reason":"stop"}]}`,
	"anthropic": `{"id":"msg_9","content":[{"type":"text","text":"OK"}],"stop_reason":"end_turn"}`,
	"responses": `{"id":"resp_9","status":"completed","output":[{"type":"message","role":"assistant","content":[{"type":"output_text","text":"OK"}]}]}`,
}

// randomBytes returns bytes that do not compress, and are as costly as can be if they are taken for text.
func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func inBase64(parts ...[]byte) string {
	return base64.StdEncoding.EncodeToString(bytes.Join(parts, nil))
}

// scannedPDF has 4 MB and ten pages, whose objects may be in a compressed stream.
func scannedPDF(packed bool) string {
	objects := []byte("<</Type /Pages /Count 10>>\n" + strings.Repeat("<</Type /Page /Parent 1 0 R>>\n", 10))
	if packed {
		stream := bytes.NewBufferString("<</Type /ObjStm /Filter /FlateDecode>>\nstream\n")
		w := zlib.NewWriter(stream)
		_, _ = w.Write(objects)
		_ = w.Close()
		objects = stream.Bytes()
	}
	return inBase64([]byte("%PDF-1.7\n"), objects, randomBytes(4<<20))
}

// recordedWAV is in stereo, with 16 bits at 44.1 kHz.
func recordedWAV(seconds int) string {
	const bytesPerSecond = 176_400
	header := binary.LittleEndian.AppendUint32([]byte("RIFF\xff\xff\xff\xffWAVEfmt \x10\x00\x00\x00\x01\x00\x02\x00\x44\xac\x00\x00"), bytesPerSecond)
	return inBase64(header, []byte("\x04\x00\x10\x00data\xff\xff\xff\xff"), randomBytes(seconds*bytesPerSecond))
}

func TestAnAttachmentIsCountedAsProvidersChargeAndSentWhole(t *testing.T) {
	t.Parallel()
	var screenshot bytes.Buffer
	require.NoError(t, png.Encode(&screenshot, image.NewGray(image.Rect(0, 0, 3024, 1964))))
	type attachment struct {
		part, data string
		tokens     int
	}
	pdf, packed, large := scannedPDF(false), scannedPDF(true), inBase64(screenshot.Bytes())
	for api, tc := range map[string]struct {
		route, member string
		attachments   []attachment
	}{
		"openai": {"chat/completions", "messages", []attachment{
			{`{"type":"file","file":{"filename":"a.pdf","file_data":"data:application/pdf;base64,%s"}}`, pdf, 20_000},
			{`{"type":"input_audio","input_audio":{"format":"wav","data":"%s"}}`, recordedWAV(20), 640},
			{`{"type":"image_url","image_url":{"url":"data:image/png;base64,%s"}}`, large, 4784},
		}},
		"anthropic": {"messages", "messages", []attachment{
			{`{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"%s"}}`, packed, 20_000},
			{`{"type":"document","source":{"type":"text","media_type":"text/plain","data":"%s"}}`, padded("", 9000), 9000},
			{`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"%s"}}`, large, 4784},
		}},
		"responses": {"responses", "input", []attachment{
			{`{"type":"input_file","filename":"a.pdf","file_data":"data:application/pdf;base64,%s"}`, packed, 20_000},
			{`{"type":"input_image","image_url":"data:image/png;base64,%s"}`, large, 4784},
		}},
	} {
		g, provider := startCanned(t, api, []string{okReplies[api]})
		for i, a := range tc.attachments {
			s := g.Session(fmt.Sprint(i))
			request := fmt.Sprintf(`{"model":"m",%q:[{"role":"user","content":[`+a.part+`]}]}`, tc.member, a.data)
			g.Do(http.MethodPost, "/s/"+s.Key+"/v1/"+tc.route, request).OK()
			assert.True(t, strings.Contains(provider.takeOne(t).body, a.data), "it is sent whole: %s", a.part)
			assert.InDelta(t, a.tokens, s.List(s.Path("/prompts"))[0].Get("tokens.turn").Int(), 40, a.part)
		}
	}
}

func TestOpaqueDataCausesNoWarningAndNoCompaction(t *testing.T) {
	t.Parallel()
	const chatReply = `{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant",%s}}],"usage":{"prompt_tokens":USED}}`
	const message = `{"content":[%s,{"type":"text","text":"Yes."}],"stop_reason":"end_turn","usage":{"input_tokens":USED}}`
	const response = `{"status":"completed","output":[%s,{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Yes."}]}],` +
		`"usage":{"input_tokens":USED}}`
	sealed := inBase64(randomBytes(6 << 10))
	for name, tc := range map[string]struct{ api, reply, opaque, data string }{
		"a thought signature": {"openai", chatReply, `"content":"Yes.","extra_content":{"google":{"thought_signature":"DATA"}}`, sealed},
		"reasoning_details": {"openai", chatReply, `"content":"Yes.","reasoning_details":[{"type":"reasoning.encrypted","data":"DATA"},` +
			`{"type":"reasoning.text","text":"Hm.","signature":"DATA"}]`, sealed},
		"speech":              {"openai", chatReply, `"content":null,"audio":{"id":"audio_1","data":"DATA","transcript":"Yes."}`, inBase64(randomBytes(5 * 48_000))},
		"signed thinking":     {"anthropic", message, `{"type":"thinking","thinking":"","signature":"DATA"},{"type":"redacted_thinking","data":"DATA"}`, sealed},
		"search results":      {"anthropic", message, strings.Replace(searchCall+","+searchResult, "SEALED", "DATA", 1), sealed},
		"encrypted reasoning": {"responses", response, `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"DATA"}`, sealed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const turns = 6
			var replies []string
			for turn := range turns {
				replies = append(replies, strings.NewReplacer("USED", fmt.Sprint(120*(turn+1)), "DATA", tc.data).Replace(fmt.Sprintf(tc.reply, tc.opaque)))
			}
			g, provider := startCanned(t, tc.api, replies, "--context-window=4000")
			s := g.Session("s")
			for turn := range turns {
				assert.Empty(t, s.Chat(tn.User(padded(fmt.Sprint(turn), 100))).OK().Header.Get("X-Context-Truncated"))
			}
			assert.Zero(t, compactionCount(s))
			calls := provider.take()
			require.Len(t, calls, turns)
			assert.Equal(t, turns-1, strings.Count(calls[turns-1].body, "Yes."), "every reply is still in the prompt")
		})
	}
}
