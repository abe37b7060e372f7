package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/tools/bench"
)

// The figures are the benchmark's to judge. Each part fails by itself if a turn did less than it should.
func TestBenchMeasuresEveryPartAndLeavesNothing(t *testing.T) {
	t.Parallel()
	dir, profiles := t.TempDir(), filepath.Join(t.TempDir(), "new")
	stdout, stderr, code := run(t, "", "bench", "--parts", "all", "--size", "0.002", "--json", "--dir", dir, "--profiles", profiles)
	require.Zero(t, code, stderr)

	var ratios map[string]any
	require.NoError(t, json.Unmarshal([]byte(stdout), &ratios))
	for _, name := range []string{"overheadRatio10", "overheadRatio1000", "overheadRatioHistory1000", "overheadRatioAgent", "overheadRatioRecall1000", "throughputRatio"} {
		assert.Positive(t, ratios[name], name)
	}
	var report bench.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	require.Len(t, report.Latency, 14)
	assert.InEpsilon(t, report.Latency[1].Gateway.MedianMs/report.Latency[1].Floor.MedianMs, report.OverheadRatio1000, 1e-9)
	assert.Equal(t, 1000, report.Latency[1].Messages)
	assert.Positive(t, report.Empty.Goroutines)
	assert.Positive(t, report.Streams.Goroutines)
	assert.Greater(t, report.Scale.Events, report.Scale.Sessions)
	assert.Len(t, report.Soak, 10)
	assert.Positive(t, report.Rotation.ContentBytes)
	require.Len(t, report.Length, 2)
	assert.Equal(t, 40, report.Length[1].Messages)
	assert.Positive(t, report.Length[1].ReplayMs)
	require.Len(t, report.Disk, 3)
	assert.Positive(t, report.Disk[0].Ratio)
	if runtime.GOOS == "linux" {
		assert.Positive(t, report.Latency[1].Gateway.CPUMs)
		assert.Positive(t, report.Length[1].ReplayCPUMs)
		assert.Positive(t, report.Rotation.StepCPUMs)
	}
	for _, s := range report.Storage {
		assert.Greater(t, s.LogBytes, float64(s.ContentBytes))
		assert.LessOrEqual(t, s.LogBytes, 1.3*float64(s.ContentBytes)+2048)
	}

	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
	profile, err := os.Stat(filepath.Join(profiles, "latency-legacy.pprof"))
	require.NoError(t, err)
	assert.Positive(t, profile.Size())
}

func TestBenchPrintsATableAndRefusesWhatItLacks(t *testing.T) {
	t.Parallel()
	stdout, stderr, code := run(t, "", "bench", "--parts", "latency", "--size", "0.001")
	require.Zero(t, code, stderr)
	assert.Regexp(t, `plain +1000 +[\d.]+ ms +[\d.]+ ms +[\d.]+x`, stdout)

	for flag, want := range map[string]string{"--parts=speed": `no part "speed"`, "--messages=0": "--messages must be", "--size=0": "--size must be", "--dir=/no/such/folder": "/no/such/folder"} {
		_, stderr, code = run(t, "", "bench", flag)
		assert.Equal(t, 1, code)
		assert.Contains(t, stderr, want)
	}
}
