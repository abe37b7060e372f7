// Package work runs goroutines: it pauses them, repeats them and stops them.
package work

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// Sleep returns ctx's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Every is a loop that runs at once, and then at each interval until ctx ends.
func Every(ctx context.Context, interval time.Duration) func(yield func() bool) {
	return func(yield func() bool) {
		for ticks := time.Tick(interval); ctx.Err() == nil && yield(); {
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	}
}

// Start runs do beside its caller. Stop ends its context, and waits for it.
func Start(do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { do(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// GrowStack is for a new goroutine that will go deep, as encoding JSON does. Go copies a stack
// each time that it doubles, which costs next to nothing while it is still empty.
//
//go:noinline
func GrowStack() {
	var room [12 << 10]byte
	runtime.KeepAlive(&room)
}
