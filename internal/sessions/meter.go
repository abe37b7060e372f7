package sessions

import "context"

// Meter makes room in memory for what a reader is about to copy out of a log, or refuses the
// read. Readers of the session in the cache share that, but each of these has a copy of its own.
type Meter struct {
	// Session is for a reading of a whole log, and Frames for some frames of that size.
	Session func(subject string) error
	Frames  func(bytes int) error
}

type meterKey struct{}

// Metered has [Store.Rewind], [Store.Export] and [Journal.Frames] ask m, in the goroutine that calls them.
func Metered(ctx context.Context, m Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

func meterOf(ctx context.Context) Meter {
	m, _ := ctx.Value(meterKey{}).(Meter)
	return m
}
