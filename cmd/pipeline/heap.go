package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/turnpipe/turnpipe/internal/work"
)

// Between collections a server may allocate as much as it holds, as Go has it, but
// within these. Past four times the upper one it is a quarter of what it holds.
const minGarbageBytes, maxGarbageBytes = 64 << 20, 128 << 20

// paceCollector keeps a small heap from being collected every few dozen turns, which the
// slowest turns would show, and a large one from doubling. GOGC turns it off.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const goMinimumBytes = 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	last := 100
	for work.Sleep(ctx, 500*time.Millisecond) == nil {
		metrics.Read(live)
		held := max(live[0].Value.Uint64(), goMinimumBytes)
		garbage := max(min(held, maxGarbageBytes), minGarbageBytes, held/4)
		if percent := int(100 * garbage / held); percent != last {
			debug.SetGCPercent(percent)
			last = percent
		}
	}
}
