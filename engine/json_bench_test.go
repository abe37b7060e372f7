package engine_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/turnpipe/turnpipe/engine"
)

// BenchmarkParseJSON parses a request of 400 KB, whose messages are all of one kind.
func BenchmarkParseJSON(b *testing.B) {
	for name, text := range map[string]string{
		"prose":  strings.Repeat("The quick brown fox jumps over the lazy dog, and then it rests. ", 6),
		"code":   strings.Repeat("\tif err != nil {\n\t\treturn fmt.Errorf(\"open: %w\", err)\n\t}\n", 30),
		"markup": strings.Repeat("<li>A line whose brackets Go's encoder escapes</li>\n", 30),
		"short":  "Yes, go on.",
	} {
		message, _ := json.Marshal(map[string]string{"role": "user", "content": text})
		request := []byte(`{"messages":[` + strings.Repeat(string(message)+",", 400_000/len(message)) + `{}]}`)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(request)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := engine.ParseJSON(request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
