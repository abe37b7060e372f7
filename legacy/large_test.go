package legacy_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/legacy"
)

func TestARoundOfEndlessResultsTakesABoundedNumberOfCalls(t *testing.T) {
	entries := conversation(2)
	result := entry(engine.RoleToolResult, padding(1000))
	for i := range 2000 {
		result.ToolCallID = fmt.Sprint(i)
		entries = append(entries, result)
	}
	summary, asked, err := run(t, legacy.Job{Entries: entries, Budget: 1500}, nil)
	require.NoError(t, err)
	assert.Equal(t, len(entries), summary.Covers)
	assert.Less(t, len(asked), 300)
	assert.Contains(t, asked[len(asked)-1].Before, "results were skipped")
}

func TestAReplyOfEndlessReasoningIsNotCopiedForEachPart(t *testing.T) {
	reply := strings.Repeat("Hm.</think>\n", 20_000) + "Summary."
	job := legacy.Job{Entries: conversation(10), Budget: 1500}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	summary, _, err := run(t, job, func(legacy.Question) (string, error) { return reply, nil })
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(summary.Text, "Summary."))
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1000*len(reply)))
}
