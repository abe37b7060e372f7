package usage

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func open(t *testing.T, path string) *Ledger {
	l, err := Open(path, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func call(input, output int64) Count { return Count{Calls: 1, Input: input, Output: output} }

func TestAWatcherFindsUsageWhereverItsResponseIsSplit(t *testing.T) {
	cached := Count{Calls: 1, Input: 120, Output: 34, CacheRead: new(int64(100)), CacheReported: 1}
	for response, want := range map[string]Count{
		`{"text":"\"usage\":{\"prompt_tokens\":999}", "usage" : {"prompt_tokens":120,"completion_tokens":34,"cache_read_input_tokens":100}}`:       cached,
		`{"usage":{"input_tokens":20,"cache_read_input_tokens":100,"output_tokens":1}}` + "\n" + `{"usage":{"output_tokens":34},"total_tokens":9}`: cached,
		`{"usage":null} {"response":{"usage":{"input_tokens_details":{"cached_tokens":100},"input_tokens":120,"output_tokens":34}}}`:               cached,
		`{"usage":{"total_tokens":120}}`: call(120, 0),
		`{"usage":{"prompt_tokens":-5}}`: {Calls: 1, Input: 2, Estimated: 1},
	} {
		for before := scanBytes - len(response); before <= scanBytes; before++ {
			var w Watcher
			for piece := range slices.Chunk([]byte(strings.Repeat(" ", before)+response), scanBytes) {
				_, _ = w.Write(piece)
			}
			require.Equal(t, want, w.Count([]byte("request")), response)
		}
	}
}

func TestAGuessTakesBase64ForOneImage(t *testing.T) {
	assert.Equal(t, 1600, Guess([]byte(strings.Repeat("Ab+/", 1<<18))))
	assert.Equal(t, 10_000, Guess([]byte(strings.Repeat("the ", 10_000))))
}

func TestALedgerSurvivesACrashAndATornLine(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "usage"), time.Now()
	crashed := open(t, path)
	crashed.Add(Row{"a", "m", call(1, 1)}, now.AddDate(0, 0, -keptDays-1))
	crashed.Add(Row{"a", "m", call(10, 1)}, now.AddDate(0, 0, -1))
	crashed.Add(Row{"a", "m", call(20, 2)}, now)
	_, err := crashed.file.WriteString(`{"day":"20`)
	require.NoError(t, err)
	require.NoError(t, crashed.file.Close())

	open(t, path).Add(Row{"b", "m", call(5, 5)}, now)
	l := open(t, path)
	assert.Equal(t, []Row{{"a", "m", Count{Calls: 2, Input: 30, Output: 3}}, {"b", "m", call(5, 5)}}, l.Rows(Query{}))
	assert.Equal(t, []Row{{"a", "m", call(20, 2)}}, l.Rows(Query{Tenant: new("a"), Since: dayOf(now)}))
	assert.Equal(t, []Row{{"a", "m", call(10, 1)}}, l.Rows(Query{Until: dayOf(now.AddDate(0, 0, -1))}))
}

func TestALedgerKeepsWhatItCannotWriteUntilItCan(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "missing", "usage"), time.Now()
	l := open(t, path)
	l.Add(Row{"a", "m", call(1, 0)}, now)
	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	l.Add(Row{"a", "m", call(1, 0)}, now.Add(mendEvery))
	assert.Equal(t, []Row{{"a", "m", Count{Calls: 2, Input: 2}}}, open(t, path).Rows(Query{}))
}

func TestMadeUpModelsTakeBoundedRoom(t *testing.T) {
	path, registry := filepath.Join(t.TempDir(), "usage"), prometheus.NewRegistry()
	m := NewMeter(open(t, path), registry)
	for i := range 20_000 {
		m.Record("a", fmt.Sprint(i%maxModels, i/10_000, strings.Repeat("\xff", 200)), call(1, 0))
	}
	m.Record("b", "m", call(1, 0))
	rows := open(t, path).Rows(Query{Since: dayOf(time.Now())})
	assert.LessOrEqual(t, len(rows), maxModels+2)
	assert.Contains(t, rows, Row{"b", "m", call(1, 0).Comparing(1, 1)})
	file, err := os.Stat(path)
	require.NoError(t, err)
	assert.Less(t, file.Size(), int64(minGrowthBytes+1<<20))
	families, err := registry.Gather()
	require.NoError(t, err)
	assert.Len(t, families[0].GetMetric(), maxModelLabels+2)
}

func TestLimitsRefuseForAsLongAsTheySay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // whose clock starts at midnight in UTC
		m := NewMeter(open(t, filepath.Join(t.TempDir(), "usage")), nil)
		m.SetLimits(map[string]Limits{AnyTenant: {RequestsPerMinute: 2}, "minute": {TokensPerMinute: 60}, "day": {TokensPerDay: 100}, "free": {}})
		for _, tc := range []struct {
			tenant string
			want   *ExceededError
		}{
			{"any", &ExceededError{"requests-per-minute", 2, 30 * time.Second}},
			{"minute", &ExceededError{"tokens-per-minute", 60, 41 * time.Second}},
			{"day", &ExceededError{"tokens-per-day", 100, 24*time.Hour - 71*time.Second}},
			{"free", nil},
		} {
			for range 2 {
				require.Nil(t, m.Admit(tc.tenant))
				m.Record(tc.tenant, "m", call(40, 10))
			}
			require.Equal(t, tc.want, m.Admit(tc.tenant))
			if tc.want != nil {
				time.Sleep(tc.want.Wait - time.Second)
				require.NotNil(t, m.Admit(tc.tenant))
				time.Sleep(time.Second)
			}
			require.Nil(t, m.Admit(tc.tenant))
		}
	})
}
