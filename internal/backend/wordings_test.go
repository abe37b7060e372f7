package backend

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

func meaning(e *wire.Failure) string {
	switch {
	case e.Kind == wire.KindOverflow:
		return fmt.Sprintf("%s %d %d", e.Kind, e.Limit, e.PromptTokens)
	case e.Cause == wire.CauseOutputCap, e.Cause == wire.CauseCeiling:
		return fmt.Sprintf("%s %d", e.Cause, e.Allowed)
	}
	return cmp.Or(string(e.Cause), string(e.Kind))
}

func TestWordings(t *testing.T) {
	text, err := os.ReadFile("testdata/wordings.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		columns := strings.SplitN(line, " | ", 3)
		require.Len(t, columns, 3, line)
		status, err := strconv.Atoi(columns[1])
		require.NoError(t, err, line)
		bodies := []string{columns[2]}
		if !json.Valid([]byte(columns[2])) {
			bodies = append(bodies, `{"error":{"type":"invalid_request_error","message":`+quote(columns[2])+`}}`)
		}
		for _, body := range bodies {
			if got := meaning(parseError(status, []byte(body))); !assert.Equal(t, columns[0], got, "%s => %s", line, got) {
				break
			}
		}
	}
}
