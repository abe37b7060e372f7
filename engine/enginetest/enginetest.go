// Package enginetest checks in a Go test that an engine keeps the contract. It
// makes the checks of `pipeline engines check`, with no gateway, bus or model:
//
//	func TestConformance(t *testing.T) {
//		enginetest.Run(t, func(t *testing.T) engine.Engine {
//			e, err := open(filepath.Join(t.TempDir(), "engine.db"))
//			if err != nil {
//				t.Fatal(err)
//			}
//			return e
//		})
//	}
//
// Parameters and results are encoded and checked as they are on the bus. Some
// checks call the engine from two goroutines, so run the test with -race.
package enginetest

import (
	"log/slog"
	"testing"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/conformance"
)

// Run makes each check in a subtest, named for its rule, on a new engine from
// factory. A check of a hook that the engine lacks is skipped. An engine that is an
// [engine.Disposer] is disposed of before the clean-ups that factory registered.
func Run(t *testing.T, factory func(t *testing.T) engine.Engine) {
	t.Helper()
	for _, c := range conformance.Cases(engine.SlotContextEngine) {
		t.Run(c.Rule+" "+c.Name, func(t *testing.T) {
			e := factory(t)
			t.Cleanup(func() { dispose(t, e) })
			switch check := c.Run(t.Context(), bus.Direct(e)); check.Status {
			case conformance.Failed:
				t.Error(check.Detail)
			case conformance.Skipped:
				t.Skip(check.Detail)
			}
		})
	}
}

func dispose(t *testing.T, e engine.Engine) {
	if err := protocol.EnginePlugin(e, false).Dispose(slog.Default()); err != nil {
		t.Errorf("dispose failed: %v", err)
	}
}
