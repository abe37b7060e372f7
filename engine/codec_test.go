package engine_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

func TestEntriesRoundTrip(t *testing.T) {
	for name, message := range map[string]string{
		"string content":        `{"role":"user","name":"ann","content":"<hi>","timestamp":-5}`,
		"empty string":          `{"role":"user","content":""}`,
		"empty list":            `{"role":"user","content":[]}`,
		"empty text":            `{"role":"user","content":[{"type":"text","text":""}]}`,
		"signed thinking":       `{"role":"assistant","content":[{"type":"thinking","thinking":"","thinkingSignature":"s","redacted":true}]}`,
		"tool call":             `{"role":"assistant","content":[{"type":"toolCall","id":"c","name":"f","arguments":{"z":1.50,"a":2}}]}`,
		"tool result":           `{"role":"toolResult","toolCallId":"c","toolName":"f","content":[{"type":"image","data":"AA==","mimeType":"image/png"}],"isError":true}`,
		"summary":               `{"role":"compactionSummary","summary":"s","tokensBefore":9}`,
		"unknown role":          `{"role":"bashExecution","command":"ls","usage":{"cost":12345678901234567890}}`,
		"unknown block":         `{"role":"user","content":[{"type":"audio","text":"t","data":"AA==","arguments":{}}]}`,
		"zero values":           `{"role":"user","name":"","content":null,"isError":false,"timestamp":0}`,
		"other types":           `{"role":"user","name":7,"content":[1,{"type":"text"}],"isError":"yes","timestamp":1.5}`,
		"other types in blocks": `{"role":"assistant","content":[{"type":"text","text":null},{"type":"toolCall","id":1,"arguments":"{"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			text := `{"id":"e1","message":` + message + `,"tokens":7,"pinned":true}`
			var entry engine.Entry
			require.NoError(t, json.Unmarshal([]byte(text), &entry))
			again, err := entry.MarshalJSON()
			require.NoError(t, err)
			assert.Equal(t, text, string(again))

			var alone engine.Message
			require.NoError(t, json.Unmarshal([]byte(message), &alone))
			assert.Equal(t, engine.Entry{ID: "e1", Message: alone, Tokens: 7, Pinned: true}, entry)
		})
	}
}

func TestChangedFieldsWinOverWhatWasRead(t *testing.T) {
	var m engine.Message
	require.NoError(t, json.Unmarshal([]byte(`{"role":"user","name":null,"content":"a","x":1}`), &m))
	m.Name, m.Content = "ann", append(m.Content, engine.Text("b"))
	text, err := json.Marshal(m)
	require.NoError(t, err)
	assert.Equal(t, `{"role":"user","name":"ann","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}],"x":1}`, string(text))
	assert.Equal(t, "a\nb", m.Text())
}

func TestMalformedEntriesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"id":"e1"}`:                              `"role"`,
		`{"message":{"role":7}}`:                   `"role"`,
		`{"message":{"role":"user"},"tokens":"7"}`: `"tokens"`,
	} {
		assert.ErrorContains(t, json.Unmarshal([]byte(text), new(engine.Entry)), want, text)
	}
}
