package eval

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadTakesIDsAndTimesAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	all, err := Read(strings.NewReader(`{"messages": [
		{"id": 100, "role": "user", "content": "a", "timestamp": "1970-01-01T01:00:01+01:00"},
		{"id": "200", "role": "assistant", "content": "b", "timestamp": "1970-01-02"},
		{"id": null, "role": "user", "content": "c"}, {"id": null, "role": "assistant", "content": " "}],
		"questions": [{"question": "?", "evidence": ["100", 200, 100, 2, 3], "category": null}]}`))
	require.NoError(t, err)
	assert.Equal(t, []Question{{Text: "?", Evidence: []int{0, 1, 2}}}, all[0].Questions)
	assert.Equal(t, []int64{1000, 86_400_000}, []int64{all[0].Messages[0].Timestamp, all[0].Messages[1].Timestamp})
}

func TestReadRefusesEvidenceThatNoEngineCouldShow(t *testing.T) {
	t.Parallel()
	_, err := Read(strings.NewReader(`{"messages": [{"role": "human", "content": "a"}], "questions": [{"question": "?", "evidence": [0]}]}`))
	assert.ErrorContains(t, err, `question 1: its evidence 0, of the role "human", is a message that no model is sent`)
}

func TestReadTakesLoCoMoSessionsPastAGap(t *testing.T) {
	t.Parallel()
	all, err := Read(strings.NewReader(`{"conversation": {"speaker_a": "Ada",
		"session_10": [{"speaker": "Bo", "dia_id": "D10:1", "text": "late"}], "session_10_date_time": "1:56 PM on 9 May, 2023",
		"session_2": [{"speaker": "Ada", "dia_id": "D2:1", "text": "early"}], "session_2_date_time": "1:56 pm on 8 May, 2023"},
		"qa": [{"question": "?", "evidence": ["D10:1; D2:01"], "category": 1}, {"question": "!", "evidence": ["D2:1"], "category": 5}]}`))
	require.NoError(t, err)
	assert.Equal(t, []Question{{Text: "?", Category: "1", Evidence: []int{1, 0}}}, all[0].Questions)
}
