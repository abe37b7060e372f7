package events

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

// BenchmarkDecode reads a frame like a turn's second.
func BenchmarkDecode(b *testing.B) {
	for name, words := range map[string]int{"short": 40, "long": 4000} {
		entry := engine.Entry{ID: eventID, Message: engine.NewMessage(engine.RoleAssistant, strings.Repeat("word ", words)), Tokens: words}
		record, err := frameOf(&Replied{Entry: entry, Key: "key", Digest: "digest"}, &Committed{Length: 2, Owes: "legacy"}).Encode("subject")
		require.NoError(b, err)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := record.Decode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
