package main

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// A step costs about a kilobyte in ids and hashes, whatever it says. So pi's own steps, with
// about as much content, miss the goal that steps with larger results meet. Some texts are played twice,
// since the projections' file has about 200 KB of free pages at any length. That is too far apart to compress.
func TestRealDataSessionsTakeLittleDisk(t *testing.T) {
	if testing.Short() {
		t.Skip("it plays over 2,000 steps")
	}
	t.Parallel()
	pi := piSteps(dataLines(t, "pi/large-session.jsonl", "message"))
	for name, c := range map[string]struct {
		steps []recordedStep
		most  float64
	}{
		"pi's session":                     {pi, 2.8},
		"pi's results, 8 KB to a step":     {readingSteps(slices.Repeat(pi, 2), 8000), 1.4},
		"LoCoMo, in messages of 200 bytes": {slices.Repeat(chattingSteps(t, 200), 2), 6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			content, disk := playToDisk(t, c.steps)
			ratio := float64(disk) / float64(content)
			t.Logf("%d steps with %d bytes of content take %d of disk: %.2f", len(c.steps), content, disk, ratio)
			assert.LessOrEqual(t, ratio, c.most)
		})
	}
}

// readingSteps has the model read all of a session's text, that many bytes at a time.
func readingSteps(session []recordedStep, size int) []recordedStep {
	var all strings.Builder
	for _, step := range session {
		for _, m := range step.messages {
			all.WriteString(m.text)
		}
	}
	steps := []recordedStep{{messages: []recordedMessage{{text: "Read it all."}}}}
	for _, result := range cutText(all.String(), size) {
		id := "call_" + rand.Text()
		steps[len(steps)-1].reply.ToolCalls = []testmodel.ToolCall{{ID: id, Name: "read"}}
		steps = append(steps, recordedStep{messages: []recordedMessage{{result, id}}})
	}
	steps[len(steps)-1].reply.Text = "Done."
	return steps
}

func chattingSteps(t *testing.T, size int) (steps []recordedStep) {
	file, err := os.ReadFile(filepath.Join(os.Getenv("TURNPIPE_DATA"), "locomo/locomo5.json"))
	require.NoError(t, err)
	var all strings.Builder
	for _, said := range gjson.GetBytes(file, "#.conversation.@values|@flatten:{\"deep\":true}|#.text").Array() {
		all.WriteString(said.Str + " ")
	}
	for pair := range slices.Chunk(cutText(all.String(), size), 2) {
		steps = append(steps, recordedStep{[]recordedMessage{{text: pair[0]}}, testmodel.Response{Text: pair[len(pair)-1]}})
	}
	require.Greater(t, len(steps), 500)
	return steps
}

func cutText(text string, size int) (parts []string) {
	for part := range slices.Chunk([]byte(text), size) {
		parts = append(parts, strings.ToValidUTF8(string(part), "?"))
	}
	return parts
}

// playToDisk sends keyed requests of new messages. It returns the bytes of their text and of the
// calls' arguments, and how much the data folder has grown.
func playToDisk(t *testing.T, steps []recordedStep) (content int, disk int64) {
	var next atomic.Pointer[testmodel.Response]
	model := testmodel.Start(t, testmodel.Config{OnlyRejected: true, Respond: func(c *testmodel.Call) testmodel.Response {
		if c.Summary {
			return testmodel.Default(c)
		}
		return *next.Load()
	}})
	data := t.TempDir()
	p := startServe(t, "--data", data, "--upstream", model.URL, "--context-window=16000")
	empty := growingBytes(t, data)
	for i, step := range steps {
		var messages []any
		for _, m := range step.messages {
			message := tn.User(m.text)
			if m.callID != "" {
				message = tn.Result(m.callID, m.text)
			}
			messages = append(messages, message)
			content += len(m.text)
		}
		content += len(step.reply.Text)
		for _, call := range step.reply.ToolCalls {
			content += len(call.Arguments)
		}
		next.Store(&step.reply)
		p.Session("s").Keyed(rand.Text()).Chat(messages...).OK()
		// The pages that a flush replaces stay free, so the file would otherwise depend on this machine's speed.
		if (len(steps)-i)%5 == 1 {
			p.List("/api/v1/sessions") // which flushes
		}
	}
	return content, growingBytes(t, data) - empty
}

// growingBytes leaves out the two files whose size has a fixed bound.
func growingBytes(t *testing.T, data string) (total int64) {
	require.NoError(t, filepath.WalkDir(data, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "reserve" || entry.Name() == "usage.jsonl" {
			return err
		}
		if info, err := entry.Info(); err == nil { // JetStream replaces some files
			total += info.Size()
		}
		return nil
	}))
	return total
}
