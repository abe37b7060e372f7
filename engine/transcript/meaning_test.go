package transcript

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

// Logs hold digests of it, so the quick way must give the very same bytes.
func FuzzMeaningIsARoundTrip(f *testing.F) {
	for _, text := range []string{
		`{}`, `[]`, `"a,"`, `{"b":[1,-0,-12,[],{}],"a":{"z":null,"":true,"é":"<\u2028&\n\ud800"},"A":false}`, `{"a":1,"a":2}`, `{"\n":1,"!":2,"\"":3}`,
		`[1.0]`, `[1e2]`, `[1E400,{"b":1,"a":2}]`, `[999999999999999,9007199254740993]`, `[[[[[[{"b":1,"a":2}]]]]]]`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		j, _ := engine.ParseJSON([]byte(text))
		require.Equal(t, roundTrip(j), Meaning(j))
	})
}
