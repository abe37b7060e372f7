package measure

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
)

// entry has 100 tokens, whatever it says.
func entry(role engine.Role, text string) engine.Entry {
	return engine.Entry{Message: engine.NewMessage(role, text), Tokens: 100}
}

func calling(argument string) engine.Message {
	call := engine.Block{Type: engine.BlockToolCall, ID: "c", Name: "run", Arguments: engine.ObjectOf("edits", "["+engine.JSONString(argument)+"]")}
	return engine.Message{Role: engine.RoleAssistant, Content: []engine.Block{call}}
}

func TestCostIsAShareOfSendingEverything(t *testing.T) {
	t.Parallel()
	a, b, c, d := entry("user", "a"), entry("assistant", "b"), entry("user", "c"), entry("assistant", "d")
	var m Meter
	m.Add(Step{Prompt: []engine.Entry{a, b}, Everything: []engine.Entry{a, b}})
	m.Add(Step{Prompt: []engine.Entry{a, c}, Everything: []engine.Entry{a, b, c}})
	m.Add(Step{Prompt: []engine.Entry{d, c}, Everything: []engine.Entry{a, b, c, d}}) // c is in its place, but no part of a prefix
	m.AddAside(40, 10)
	assert.InDelta(t, 250+(10+125)+250+(50+50), m.Score().Cost.Part, 1e-6)
	assert.InDelta(t, 250+(20+125)+(30+125), m.Score().Cost.Whole, 1e-6)
}

func TestWhatACallUses(t *testing.T) {
	t.Parallel()
	names, lines := usedBy(calling("grep max_size src/app.go\n  then parseFile in README.md \r\nshort line"))
	assert.Equal(t, []string{"README", "README.md", "max_size", "parseFile", "src/app.go"}, names)
	assert.Equal(t, []string{"grep max_size src/app.go", "then parseFile in README.md"}, lines)
}

func TestAStepIsCoveredIfThePromptHasAllThatHadAppeared(t *testing.T) {
	t.Parallel()
	const line = `return "all is well", nil`
	shown, wrote := entry(engine.RoleToolResult, "max_size parseFile\n12\t"+line), engine.Entry{Message: calling(line)}
	covered, missed := Share{1, 1}, Share{0, 1}
	for name, c := range map[string]struct {
		prompt       engine.Entry
		uses         string
		names, lines Share
	}{
		"all there":             {shown, "max_size\n" + line, covered, covered},
		"one name gone":         {entry("user", "max_size"), "max_size parseFile", missed, Share{}},
		"part of another word":  {entry("user", "max_sizes"), "max_size", missed, Share{}},
		"a new name":            {entry("user", "max_size"), "max_size min_size", covered, Share{}},
		"only what is new":      {shown, "min_size is a line of its own", Share{}, Share{}},
		"a line gone":           {entry("user", "all is well"), line, Share{}, missed},
		"a line in an argument": {wrote, line, Share{}, covered},
	} {
		var m Meter
		m.Add(Step{Prompt: []engine.Entry{c.prompt}, Everything: []engine.Entry{shown}, Reply: calling(c.uses)})
		assert.Equal(t, [2]Share{c.names, c.lines}, [2]Share{m.Score().Names, m.Score().Lines}, name)
	}
}

func TestUserMessagesCountIfTheyAreThereWordForWord(t *testing.T) {
	t.Parallel()
	reply, now := entry("assistant", "Done."), entry("user", "And now?")
	everything := []engine.Entry{
		entry("user", "Use tabs."), reply, entry("user", "好的"), reply, entry("user", strings.Repeat("pasted ", 300)), reply, now,
	}
	for prompt, want := range map[string]float64{"They said: Use tabs. Then: 好的": 1, "Use tabs.": 0.5, "Use tabs, they said.": 0} {
		var m Meter
		m.Add(Step{Prompt: []engine.Entry{entry(engine.RoleCompactionSummary, prompt), now}, Everything: everything})
		assert.Equal(t, Share{want, 1}, m.Score().UserMessages, prompt)
	}
}
