package turn_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

func TestPromptLimit(t *testing.T) {
	for name, c := range map[string]struct {
		window, maxOutput int
		threshold         turn.Threshold
		want              int
	}{
		"the reserve is kept free":           {window: 128000, want: 112000},
		"but at most a quarter":              {window: 8000, want: 6000},
		"a small output cap fits in it":      {window: 128000, maxOutput: 1000, want: 112000},
		"a large one takes more":             {window: 128000, maxOutput: 32000, want: 96000},
		"but at most half":                   {window: 128000, maxOutput: 500000, want: 64000},
		"a low threshold is not a limit":     {window: 128000, threshold: turn.Threshold{Tokens: 1000}, want: 112000},
		"a high one raises it":               {window: 128000, threshold: turn.Threshold{Percent: 95}, want: 121600},
		"but leaves some room for an answer": {window: 128000, threshold: turn.Threshold{Tokens: 500000}, want: 124000},
	} {
		assert.Equal(t, c.want, turn.Limits{Window: c.window, Reserve: 16000, Threshold: c.threshold}.PromptLimit(c.maxOutput), name)
	}
}

func TestScale(t *testing.T) {
	scale := func(model string, estimated, reported int) turn.Scale {
		return turn.ScaleOf(&projections.Session{Gauge: projections.Gauge{Model: model, Estimated: estimated, Reported: reported}}, "m")
	}
	for name, c := range map[string]struct {
		scale       turn.Scale
		host, model int
	}{
		"nothing measured":                    {scale("", 0, 0), 1000, 1000},
		"another model measured":              {scale("other", 1000, 2000), 1000, 1000},
		"below the measure, in proportion":    {scale("m", 10000, 12000), 5000, 6000},
		"above it, by the slope":              {scale("m", 9500, 14500), 19500, 29500},
		"a small prompt says little":          {scale("m", 12, 140), 1012, 1390},
		"what is added is never thought less": {scale("m", 10000, 8000), 11000, 9000},
	} {
		assert.Equal(t, c.model, c.scale.ToModel(c.host), name)
		assert.Equal(t, c.host, c.scale.ToHost(c.model), name)
	}
	assert.Equal(t, 10000, scale("m", 100, 50000).ToHost(30000), "text that a provider adds does not use up the window")
}

// Logs hold digests. If this fails, retries of stored requests are refused as conflicts.
func TestDigestNeverChanges(t *testing.T) {
	named := user(" Où? \n")
	named.Name, named.Content = "Ann", append(named.Content, image)
	assert.Equal(t, "mZHfeAxwN3DQTB0-VR1_Bw", turn.Digest([]engine.Message{named, calls("c1"), result("c1", "one"), assistant("Here.")}))

	digest := func(m engine.Message) string { return turn.Digest([]engine.Message{m}) }
	timed, other := user("A"), user("A")
	timed.Timestamp, other.Name = 1, "Bob"
	assert.Equal(t, digest(user("A")), digest(timed))
	assert.NotEqual(t, digest(user("A")), digest(other))
	assert.NotEqual(t, digest(user("A")), digest(user("A ")))
}

// strict refuses what is over its window without naming figures, and reports usage.
func strict(window int, scale float64, reply engine.Message) model {
	return func(body []byte) (wire.Reply, *wire.Failure) {
		count := int(float64(testmodel.Count(body)) * scale)
		if count > window {
			return wire.Reply{}, &wire.Failure{Kind: wire.KindOverflow, Status: 400}
		}
		return wire.Reply{Message: reply, Usage: events.Usage{Input: count}}, nil
	}
}

func TestALongToolLoopKeepsItsRequestAndMostlyExtendsItsPrompt(t *testing.T) {
	for _, window := range []int{1000, 8000} {
		d := newDriver(t, window)
		d.seed(user(words("old", window/2)), assistant("ok"))
		var last []byte
		changed, rewrites := true, 0
		d.onFrame = func(frame events.Frame) {
			for _, e := range frame.Events {
				changed = changed || e.Type() == "turn.pruned" || e.Type() == "compaction.recorded"
			}
		}
		d.onPrompt = func(body []byte) {
			require.Contains(t, string(body), `"Find the bug."`)
			require.Less(t, testmodel.Count(body), window)
			if !bytes.HasPrefix(body, last) {
				require.True(t, changed, "the prompt was rewritten for no reason that the log gives:\n%s", show(sent(t, body).Messages...))
				rewrites++
			}
			last, changed = bytes.TrimSuffix(body, []byte("]}")), false
		}
		next := user("Find the bug.")
		for round := range 60 {
			id := fmt.Sprintf("c%d", round)
			_, err := d.chat(d.request("", "", next), strict(window, 1, calls(id)))
			require.NoError(t, err)
			next = result(id, words("line", window/40))
		}
		assert.Less(t, rewrites, 20, "window %d", window)
	}
}

func TestReportedUsageCorrectsTheCount(t *testing.T) {
	d := newDriver(t, 4000)
	for range 20 {
		_, err := d.chat(d.request("", "", user(words("ask", 200))), strict(4000, 1.8, assistant("ok")))
		require.NoError(t, err)
	}
	assert.Positive(t, d.s.Compactions)
	for _, p := range d.s.Prompts {
		assert.Nil(t, p.Failure)
	}
}

func TestEachStepRecoversFromOverflowAnew(t *testing.T) {
	d := newDriver(t, 128000)
	next := user("Go.")
	for round := range 6 {
		id := fmt.Sprintf("c%d", round)
		_, err := d.chat(d.request("", "", next), strict(2000, 1, calls(id)))
		require.NoError(t, err)
		next = result(id, words("line", 3000))
	}
	assert.Greater(t, len(d.s.Prompts), 10, "each step after the first was refused once or more")
}

func TestOldImagesBecomeMarkersWithinTheByteBudget(t *testing.T) {
	const maxBytes = 100_000
	for _, configured := range []bool{true, false} {
		d := newDriver(t, 128000)
		if configured {
			d.limits.MaxBytes = maxBytes
		}
		picture := func(i int) engine.Message {
			m := user("Look.")
			m.Content = append(m.Content, engine.Block{Type: engine.BlockImage, MIMEType: "image/png", Data: strings.Repeat(fmt.Sprintf("%04d", i), 2500)})
			return m
		}
		for i := range 19 {
			d.seed(picture(i), assistant("ok"))
		}
		_, err := d.chat(d.request("", "", picture(19)), func(body []byte) (wire.Reply, *wire.Failure) {
			if len(body) > maxBytes {
				require.False(t, configured)
				return wire.Reply{}, &wire.Failure{Kind: wire.KindTooLarge, Status: 413}
			}
			messages := sent(t, body).Messages
			require.Len(t, messages, 39)
			assert.Contains(t, messages[0].Text(), transcript.ImageMarker)
			assert.Equal(t, picture(19).Content[1].Data, messages[38].Content[1].Data)
			return wire.Reply{Message: assistant("ok")}, nil
		})
		require.NoError(t, err)
	}
}

func TestTextIsCutToTheByteBudgetOrRefused(t *testing.T) {
	d := newDriver(t, 128000)
	d.limits.MaxBytes = 4000
	d.onPrompt = func(body []byte) { assert.LessOrEqual(t, len(body), 4000) }
	d.seed(user(words("old", 3000)), assistant("ok"))
	_, err := d.chat(d.request("", "", user(words("new", 500))), says(assistant("ok")))
	require.NoError(t, err)

	_, err = d.chat(d.request("", "", user(words("new", 3000))), nil)
	requireRefusal(t, err, turn.CodeTooLarge)

	_, err = d.chat(d.request("", words("rule", 1000), user("Hi.")), nil)
	requireRefusal(t, err, turn.CodeTooLarge)
}
