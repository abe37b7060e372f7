package turn_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// hardHistories change a history in which every exchange is the same.
var hardHistories = map[string]func(all []engine.Message) []engine.Message{
	"whole":  func(all []engine.Message) []engine.Message { return all },
	"a tail": func(all []engine.Message) []engine.Message { return all[len(all)/4*2:] },
	"compacted": func(all []engine.Message) []engine.Message {
		return append([]engine.Message{user("A summary.")}, all[len(all)/4*2:]...)
	},
	"every question reworded": func(all []engine.Message) []engine.Message {
		for i := 0; i < len(all); i += 2 {
			all[i] = user("continue, please")
		}
		return all
	},
	"a message between all": func(all []engine.Message) (mixed []engine.Message) {
		for i := 0; i < len(all); i += 2 {
			mixed = append(mixed, user("a note"), all[i], all[i+1])
		}
		return mixed
	},
}

func repetitive(t require.TestingT, length int, change func([]engine.Message) []engine.Message) (*driver, turn.Request) {
	d, all := newDriver(t, 1<<30), slices.Repeat([]engine.Message{user("continue"), assistant("ok")}, length/2)
	d.seed(all...)
	return d, d.request("", "", append(change(all), user("next"))...)
}

func TestEqualMessagesAreMatchedWithNoBranch(t *testing.T) {
	const length = 20_000
	for name, change := range hardHistories {
		d, req := repetitive(t, length, change)
		out := turn.NewStep(d.env, req, d.limits, turn.Engine{Behind: true}).Start(d.s, projections.Receipt{})
		for _, e := range out.Events {
			require.NotContains(t, []string{"session.branched", "turn.committed"}, e.Type(), name)
		}
		require.Len(t, out.Events[0].Data.(*events.Admitted).Entries, 1, name)
		d.write(out.Events...)
		require.Len(t, d.s.Context, max(len(req.Chat.Messages)-1, map[string]int{"a tail": length}[name]), name)
	}
}

// BenchmarkMatching shows that ten times the messages take about ten times as long.
func BenchmarkMatching(b *testing.B) {
	for name, change := range hardHistories {
		for _, length := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(name, "/", length), func(b *testing.B) {
				d, req := repetitive(b, length, change)
				for b.Loop() {
					turn.NewStep(d.env, req, d.limits, d.engine).Start(d.s, projections.Receipt{})
				}
			})
		}
	}
}
