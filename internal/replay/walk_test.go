package replay

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/klauspost/compress/zstd"
	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/archive/logfile"
	"github.com/turnpipe/turnpipe/projections"
)

func storedExport(t testing.TB) string {
	text, err := os.ReadFile("../test/e2e/testdata/format-1/export.jsonl")
	require.NoError(t, err)
	return string(text)
}

func story(file, until string) (lines []string, err error) {
	_, err = Walk(strings.NewReader(file), until, func(m Moment) error {
		lines = append(lines, m.ID+" "+Describe(m.Event)+string(m.Body))
		return nil
	})
	return lines, err
}

// sealed returns a whole export of the given frames, whatever they say.
func sealed(t *testing.T, frames ...[]events.Data) string {
	var out strings.Builder
	w, err := logfile.NewWriter(&out, logfile.Header{Key: "key"})
	require.NoError(t, err)
	var s projections.Session
	for _, frame := range frames {
		var batch []events.Event
		for _, data := range frame {
			batch = append(batch, events.Event{ID: ulid.Make().String(), Data: data})
		}
		record, err := s.NextFrame(batch).Encode("")
		require.NoError(t, err)
		require.NoError(t, s.Apply(record))
		require.NoError(t, w.Write(record))
	}
	require.NoError(t, w.Close())
	return out.String()
}

func hostTurn(length int, text string) *events.Committed {
	return &events.Committed{Length: length, Entries: []engine.Entry{{ID: ulid.Make().String(), Message: engine.NewMessage(engine.RoleUser, text)}}}
}

func TestAnyChangedByteFailsTheReplay(t *testing.T) {
	t.Parallel()
	export := sealed(t, []events.Data{&events.Created{Key: "key"}, hostTurn(1, "é one")}, []events.Data{hostTurn(2, "two")})
	_, err := story(export, "")
	require.NoError(t, err)
	for i := range len(export) {
		for _, changed := range []byte{export[i] ^ 1, export[i] ^ 0x20, ' ', '\r', '\n'} {
			if changed != export[i] {
				_, err := story(export[:i]+string([]byte{changed})+export[i+1:], "")
				require.Error(t, err, "byte %d as %q", i, changed)
			}
		}
	}
}

func TestDamageIsNamedWithItsLine(t *testing.T) {
	t.Parallel()
	export := storedExport(t)
	lines := strings.SplitAfter(export, "\n")
	large := sealed(t, []events.Data{&events.Created{Key: "key"}, hostTurn(1, strings.Repeat("x", 600<<10))}, []events.Data{hostTurn(2, "two")})
	unfaithful := sealed(t, []events.Data{&events.Created{Key: "key"}, &events.Admitted{}, &events.Planned{Renderer: "openai/1", Hash: "other"}})
	for want, file := range map[string]string{
		"line 3: frame 2 does not have the hash that line 4": strings.Replace(export, `"id":"r1"`, `"id":"r0"`, 1),
		"line 2: prompt ":                  strings.Replace(export, "你好", "你们", 1),
		"line 5: the session's log is":     strings.Replace(export, lines[4], "", 1),
		"line 27: the trailer does not":    strings.Replace(export, `"key":"orders"`, `"key":"others"`, 1),
		"line 28: there is more after":     export + lines[1],
		"after line 3 with no trailer":     strings.Join(lines[:3], ""),
		"line 4: the file stops in the":    strings.Join(lines[:3], "") + lines[3][:40],
		"format version 2":                 strings.Replace(export, `"version":1`, `"version":2`, 1),
		"line 1 is not the header":         `{"role":"user"}`,
		"the file is empty":                "",
		"large body of frame 1 is missing": strings.Replace(large, "xx", "xy", 1),
		"does not have the hash that was":  unfaithful,
	} {
		_, err := story(file, "")
		assert.ErrorContains(t, err, want)
	}
	_, err := story(large, "")
	assert.NoError(t, err)
}

func TestAnExportReplaysHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	export := storedExport(t)
	want, err := story(export, "")
	require.NoError(t, err)
	packed := func(writer func(io.Writer) io.WriteCloser) string {
		var out bytes.Buffer
		w := writer(&out)
		_, err := io.WriteString(w, "\uFEFF"+export)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return out.String()
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + export)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, file := range map[string]string{
		"CRLF and blank lines": "\r\n" + strings.ReplaceAll(export, "\n", "\r\n \r\n"),
		"no last line break":   strings.TrimSpace(export),
		"UTF-16":               string(wide),
		"gzip":                 packed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }),
		"zstd":                 packed(func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }),
	} {
		got, err := story(file, "")
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestUntilStopsInsideAFrame(t *testing.T) {
	t.Parallel()
	all, err := story(storedExport(t), "")
	require.NoError(t, err)
	some, err := story(storedExport(t), strings.Fields(all[1])[0])
	require.NoError(t, err)
	assert.Equal(t, all[:2], some)
	_, err = story(storedExport(t), "nothing")
	assert.ErrorContains(t, err, `no event with the id "nothing"`)
}

func FuzzWalk(f *testing.F) {
	f.Add(storedExport(f))
	f.Fuzz(func(t *testing.T, file string) {
		if lines, err := story(file, ""); err == nil {
			require.NotEmpty(t, lines)
		}
	})
}
