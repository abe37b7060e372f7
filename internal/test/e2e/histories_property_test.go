package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// Every message that a conversation says has that conversation's tag, such as <2>.
var conversationTag = regexp.MustCompile(`<\d+>`)

// To hunt, set TURNPIPE_SEEDS to how many seeds to try.
func TestClientsThatDoAnythingWithTheirHistories(t *testing.T) {
	t.Parallel()
	seeds, _ := strconv.Atoi(os.Getenv("TURNPIPE_SEEDS"))
	for seed := range uint64(max(seeds, 4)) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			window := []int{128_000, 4000}[seed%2]
			g := tn.Start(t, tn.Options{
				Flags: []string{fmt.Sprint("--context-window=", window), "--sync=periodic"},
				Model: testmodel.Config{Respond: tagging(), Window: window, AnyOrder: true},
			})
			random := rand.New(rand.NewPCG(seed, 13))
			var clients []*wilful
			for i, c := range []*resender{resending(g.Session("keyed")), onAuto(g), onAuto(g), onAuto(g, "X-Session-Id", "id")} {
				clients = append(clients, &wilful{resender: c.withTools("read", "write"), g: g, random: random, tag: fmt.Sprintf("<%d>", i), fits: window > 4000})
				clients[i].speak()
				clients[i].speak()
			}
			for range 120 {
				clients[random.IntN(len(clients))].act()
			}

			for _, call := range g.Model.Calls() {
				tags := conversationTag.FindAllString(string(call.Body), -1)
				require.Len(t, slices.Compact(tags), 1, "a prompt has messages of two conversations")
			}
			for _, c := range clients {
				// A request's events take under 3 KB beside its messages. A reply that a side call
				// has in another form, or that a client keeps as its summary, is stored again.
				size := logBytes(c.Session)
				require.Less(t, size, 2*c.saidBytes+3000*c.requests, "%s: %d bytes were sent", c.Key, c.sentBytes)
			}
			assertNoneRejected(t, g)
			assertReproducible(t, g)
		})
	}
}

// tagging gives replies with the tag of their conversation. Calls have ids that repeat.
func tagging() func(*testmodel.Call) testmodel.Response {
	var count atomic.Int64
	return func(c *testmodel.Call) testmodel.Response {
		tag, n := conversationTag.FindString(string(c.Body)), count.Add(1)
		switch last := c.LastText(); {
		case c.Summary:
		case strings.Contains(last, "FAIL"):
			return testmodel.Response{Status: http.StatusBadRequest}
		case strings.Contains(last, "CALL"):
			return testmodel.Response{ToolCalls: []testmodel.ToolCall{{ID: fmt.Sprint("call_", tag[1:2], "_", n), Name: "read", Arguments: fmt.Sprintf(`{"n":%d}`, n)}}}
		case strings.Contains(last, "continue") && n%2 == 0:
			return testmodel.Response{Text: tag + " ok"}
		}
		return testmodel.Response{Text: fmt.Sprint(tag, " reply number ", n)}
	}
}

// wilful is a client that knows what its transcript should be.
type wilful struct {
	*resender
	g      *tn.Gateway
	random *rand.Rand
	tag    string
	// fits says that the gateway never has to compact.
	fits bool

	// transcript holds the texts that it has not branched away from, and places the index
	// there of each message of its history, or -1.
	transcript                     []string
	places                         []int
	requests, saidBytes, sentBytes int
	log                            []string
}

func (c *wilful) text(word string) string {
	text := padded(fmt.Sprint(c.tag, " ", word, " ", c.random.Uint32()), c.random.IntN(300))
	c.saidBytes += len(text)
	return text
}

func (c *wilful) act() {
	actions := map[string]func(){
		"speak": c.speak, "repeat": func() { c.turn(tn.User(c.tag + " continue")) }, "loop": c.loop, "remind": c.remind, "instruct": c.instruct,
		"edit": c.edit, "blank": c.blank, "trim": c.trim, "compact": c.compact, "retry": c.retry, "fail": c.fail,
		"title": c.title, "memory": c.memory, "suggest": c.suggest,
	}
	name := slices.Sorted(maps.Keys(actions))[c.random.IntN(len(actions))]
	c.log = append(c.log, name)
	actions[name]()
}

// step sends the history with more messages.
func (c *wilful) step(messages ...any) tn.Response {
	key := c.Key
	reply := c.add(messages...)
	c.count(c.history)
	for _, m := range append(messages, c.history[len(c.history)-1]) {
		if roleOf(m) == "system" {
			c.places = append(c.places, -1)
			continue
		}
		c.places = append(c.places, len(c.transcript))
		c.transcript = append(c.transcript, contentsOf([]any{m})[0])
	}
	require.True(c.T, key == "" || key == c.Key, "%s went to %s after %v", key, c.Key, c.log)
	if c.fits {
		c.assertSentAsIs(c.g)
	}
	return reply
}

func (c *wilful) count(sent []any) {
	c.requests++
	c.sentBytes += len(strings.Join(contentsOf(sent), ""))
}

func (c *wilful) turn(messages ...any) {
	c.step(messages...)
	require.Equal(c.T, c.transcript, c.Texts(), "%s after %v", c.Key, c.log)
}

func (c *wilful) speak() { c.turn(tn.User(c.text("say"))) }

func (c *wilful) instruct() { c.turn(tn.System(c.tag+" Plan only."), tn.User(c.text("say"))) }

// loop may have a side call, or a compaction, between its steps.
func (c *wilful) loop() {
	id := callID(c.step(tn.User(c.text("CALL"))))
	for range c.random.IntN(3) {
		[]func(){c.title, c.memory, c.summarise, func() {}}[c.random.IntN(4)]()
		id = callID(c.step(tn.Result(id, c.text("CALL"))))
	}
	c.turn(tn.Result(id, c.text("result")))
}

func (c *wilful) remind() {
	text := c.text("say")
	c.turn(tn.User(text + "\nA reminder."))
	c.history[len(c.history)-2] = tn.User(text)
}

func roleOf(m any) string { return m.(tn.Object)["role"].(string) }

// cuts returns the places of the history at which a user's message follows a reply that the session has.
func (c *wilful) cuts() (cuts []int) {
	for i := 1; i < len(c.history); i++ {
		if roleOf(c.history[i]) == "user" && roleOf(c.history[i-1]) == "assistant" && c.places[i] >= 0 {
			cuts = append(cuts, i)
		}
	}
	return cuts
}

func (c *wilful) anyCut() (at int, found bool) {
	cuts := c.cuts()
	if len(cuts) == 0 {
		return 0, false
	}
	return cuts[c.random.IntN(len(cuts))], true
}

// isAmbiguous is true of a history that ends with a reply which the conversation has more than
// once. A client that has also dropped or changed what came before could mean either.
func (c *wilful) isAmbiguous(end int) bool {
	return contentsOf(c.history[end-1 : end])[0] == c.tag+" ok"
}

// edit changes a user's message, or sends it again, and goes on from there.
func (c *wilful) edit() {
	at, found := c.anyCut()
	if !found || c.isAmbiguous(at) {
		return
	}
	next := []any{tn.User(c.text("edit")), c.history[at]}[c.random.IntN(2)]
	if strings.Contains(contentsOf([]any{next})[0], "CALL") {
		return
	}
	c.transcript = c.transcript[:c.places[at-1]+1]
	c.history, c.places = c.history[:at], c.places[:at]
	c.turn(next)
}

func (c *wilful) blank() {
	for i, m := range c.history {
		if roleOf(m) == "tool" && c.random.IntN(2) == 0 {
			c.history[i] = tn.Result(m.(tn.Object)["tool_call_id"].(string), "[cleared]")
		}
	}
}

// keepFrom puts other messages in place of those before a cut.
func (c *wilful) keepFrom(start []any, places []int) {
	if at, found := c.anyCut(); found && at > len(start) && !c.isAmbiguous(len(c.history)) {
		c.history, c.places = slices.Concat(start, c.history[at:]), slices.Concat(places, c.places[at:])
	}
}

func (c *wilful) trim() { c.keepFrom(c.history[:1], c.places[:1]) }

func (c *wilful) summarise() {
	summary := c.side("You summarise.", nil, tn.User(c.text("summarise")))
	c.keepFrom([]any{tn.User("So far:\n" + summary)}, []int{-1})
}

func (c *wilful) compact() {
	c.summarise()
	c.speak()
}

func (c *wilful) retry() {
	c.speak()
	again := *c.resender
	again.Session = c.WithHeader("X-Stainless-Retry-Count", "1")
	again.send(c.history[:len(c.history)-1]...)
	require.Equal(c.T, c.history, again.history)
	require.Equal(c.T, c.transcript, c.Texts())
}

func (c *wilful) fail() {
	sent := append(slices.Clone(c.history), tn.User(c.text("FAIL")))
	c.request(sent...).Refused(http.StatusBadRequest)
	c.count(sent)
}

func (c *wilful) side(system string, tools []string, messages ...any) string {
	c.count(messages)
	return c.as(system).withTools(tools...).send(messages...).Text()
}

func (c *wilful) title() { c.side("Give titles.", nil, tn.User(c.text("title"))) }

func (c *wilful) memory() {
	history := slices.Clone(c.history)
	if last := history[len(history)-1].(tn.Object); last["tool_calls"] != nil {
		history = history[:len(history)-1]
	}
	c.side("Keep notes.", []string{"write"}, append(history, tn.User(c.text("remember")))...)
}

// suggest is a side call that nothing tells from a turn, until the client goes on without it.
func (c *wilful) suggest() {
	other := *c.resender
	other.add(tn.User(c.text("suggest")))
	c.count(other.history)
	c.speak()
}
