package enginebus_test

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestMain fails the package if any test leaves a goroutine of ours or of a NATS client.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // the slow tests wait on the protocol's timers, not on a core
	code := m.Run()
	ticks, patience := time.Tick(10*time.Millisecond), time.After(5*time.Second)
	for code == 0 && len(leaked()) > 0 {
		select {
		case <-ticks:
		case <-patience:
			fmt.Printf("goroutines were left running:\n\n%s\n", strings.Join(leaked(), "\n\n"))
			code = 1
		}
	}
	os.Exit(code)
}

func leaked() []string {
	dump := make([]byte, 4<<20)
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	return slices.DeleteFunc(stacks[1:], func(stack string) bool { // the first is this one
		return !strings.Contains(stack, "/turnpipe/") && !strings.Contains(stack, "/nats.go")
	})
}
