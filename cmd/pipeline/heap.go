package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// minGarbageBytes is how much a server may allocate between collections, however small its heap.
const minGarbageBytes = 64 << 20

// paceCollector keeps a small heap from being collected every few dozen turns, which Go's
// default does and the slowest turns then show. A larger heap keeps that default, and GOGC wins.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const goMinimumBytes = 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ticks, last := time.Tick(500*time.Millisecond), 100; ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		metrics.Read(live)
		if percent := int(max(100, 100*minGarbageBytes/max(live[0].Value.Uint64(), goMinimumBytes))); percent != last {
			debug.SetGCPercent(percent)
			last = percent
		}
	}
}
