package quickjson

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

type inner struct {
	Count int `json:"count"`
}

type sample struct {
	inner
	Text    string          `json:"text"`
	When    time.Time       `json:"when"`
	Next    *inner          `json:"next"`
	List    []inner         `json:"list"`
	Owed    map[string]int  `json:"owed"`
	Raw     json.RawMessage `json:"raw"`
	Value   engine.JSON     `json:"value"`
	Entries []engine.Entry  `json:"entries"`
}

func FuzzUnmarshal(f *testing.F) {
	for _, seed := range []string{
		`{"count":1,"TEXT":"a\ud800` + "\xff" + `","when":"2026-01-02T03:04:05Z","next":{},"list":[],"owed":{"a":1},"raw":[ 1 ],"value":{"a":"\/"}}`,
		`{"count":null,"text":null,"when":null,"next":null,"list":null,"owed":null,"raw":null,"value":null,"entries":null}`,
		`{"entries":[{"id":"a","message":{"role":"user","content":"b"}}],"text":"a","text":"b","co_unt":2}`,
		`{"count":1.5}`, `{"count":"1"}`, `{"entries":[{}]}`, `{} x`, ``, `{"raw":` + strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001) + `}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var got, want sample
		wantErr := json.Unmarshal(text, &want)
		if require.Equal(t, wantErr, Unmarshal(text, &got)); wantErr == nil {
			require.Equal(t, want, got)
		}
	})
}
