package wire_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// profileRenderers names the renderer for each of the test model's profiles.
var profileRenderers = map[string]string{
	"openai": "openai-strict/1", "mistral": "mistral/1", "qwen": "qwen/1", "gemini": "gemini/1", "deepseek": "deepseek/1",
}

// chatPrompt reads a request as the host does. The first messages go before the request's.
func chatPrompt(t *testing.T, request string, first ...engine.Message) wire.Prompt {
	body, err := engine.ParseJSON([]byte(request))
	require.NoError(t, err)
	// The frozen bodies are of format 1, which had all system messages first.
	messages := slices.Collect(body.Get("messages").Elements())
	rest := slices.DeleteFunc(slices.Clone(messages), chat.IsSystem)
	system := slices.DeleteFunc(messages, func(m engine.JSON) bool { return !chat.IsSystem(m) })
	parsed, refused := chat.API.Parse(body.With("messages", wire.Array(append(system, rest...))), 1000)
	require.Nil(t, refused)
	var entries []engine.Entry
	for _, m := range slices.Concat(first, parsed.Messages) {
		entries = append(entries, engine.Entry{Message: m})
	}
	entries, _ = transcript.Repair(entries, engine.Message.Size)
	prompt := wire.Prompt{Fields: parsed.Fields, System: parsed.System, Tools: parsed.Tools, Addition: "From the engine."}
	for i := range entries {
		prompt.Messages = append(prompt.Messages, &entries[i])
	}
	return prompt
}

func renderer(t *testing.T, name string) wire.Renderer {
	r, err := wire.RendererNamed(name)
	require.NoError(t, err)
	return r
}

func eachProfile(t *testing.T, test func(t *testing.T, profile string, r wire.Renderer)) {
	for profile, name := range profileRenderers {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			test(t, profile, renderer(t, name))
		})
	}
}

// Logs name these renderers, so the files never change. Line breaks in them are only for reading.
func TestProfilesAreFrozen(t *testing.T) {
	request, err := os.ReadFile("testdata/profiles/request.json")
	require.NoError(t, err)
	eachProfile(t, func(t *testing.T, profile string, r wire.Renderer) {
		prompt := chatPrompt(t, string(request), engine.NewMessage(engine.RoleCompactionSummary, "They met."))
		prompt.MaxOutput = 50
		path := filepath.Join("testdata/profiles", strings.ReplaceAll(r.Name, "/", "-")+".json")
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, strings.NewReplacer("\n", "", "\r", "").Replace(string(want)), string(r.Body(prompt)))
		require.Error(t, testmodel.CheckProfile(profile, chat.Renderer.Body(prompt)), "the request needs no profile")
	})
}

// mixedMessage returns a message as one of many clients or providers might write it.
func mixedMessage(r *rand.Rand) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	const shortenedA = "093395b43" // what mistral/1 makes of the id "a"
	id := func() string {
		return pick("a", "abcDEF123", "functions.read:0", strings.Repeat("x", 50), shortenedA)
	}
	call := func() string {
		signed := fmt.Sprintf(`"function":{"name":"f","arguments":"{}"},"extra_content":{"google":{"thought_signature":%q}}`, testmodel.Signature("f"))
		return fmt.Sprintf(`{"id":%q,%s}`, id(), pick(signed, `"function":{"name":"fs.读","arguments":"{broken","parsed":1},"cache_control":{}`,
			`"function":{"name":"","arguments":""}`, `"function":{"name":"`+strings.Repeat("n", 70)+`","arguments":"{}"}`))
	}
	private := pick(``, `,"name":"Ann Lee"`, `,"reasoning_content":"hm"`, `,"reasoning_content":null,"refusal":null`, `,"reasoning":"hm"`,
		`,"prefix":false,"annotations":[{}]`, `,"thinking_blocks":[{"signature":"s"}]`, `,"extra_content":{"google":{"thought_signature":"s"}}`)
	content := pick(`"text"`, `""`, `[]`, `[{"type":"text","text":""},{"type":"text","text":"b","cache_control":{}}]`,
		`[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"u"}}]`, `[{"type":"text","text":"a"},{"type":"file","file":{}}]`)
	switch r.IntN(5) {
	case 0:
		return `{"role":"user","content":` + content + private + `}`
	case 1:
		return `{"role":"assistant","content":` + pick(content, `[{"type":"thinking"},{"type":"text","text":"a"}]`) + private + `}`
	case 2:
		return `{"role":"assistant","content":` + pick(content, "null") + private + `,"tool_calls":[` + call() + pick("", ","+call()) + `]}`
	case 3:
		return `{"role":"` + pick("system", "developer") + `","content":` + pick(`"rule"`, `[{"type":"text","text":"rule"}]`) + `}`
	}
	return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":%s%s}`, id(), content, private)
}

func TestProfilesTakeAnyHistoryAndExtendIt(t *testing.T) {
	eachProfile(t, func(t *testing.T, profile string, r wire.Renderer) {
		for seed := range uint64(100) {
			random := rand.New(rand.NewPCG(seed, 0))
			var messages []string
			for range random.IntN(25) {
				messages = append(messages, mixedMessage(random))
			}
			prompt := chatPrompt(t, `{"model":"m","stream":true,"store":false,"max_tokens":5,"seed":1,"tools":null,"messages":[`+
				strings.Join(append(messages, `{"role":"user","content":"go on"}`), ",")+`]}`)
			whole := r.Body(prompt)
			require.NoError(t, testmodel.CheckProfile(profile, whole), "seed %d: %s", seed, whole)

			// Each reply was the answer to the messages before it.
			for i, e := range prompt.Messages {
				if i > 0 && e.Role == engine.RoleAssistant && prompt.Messages[i-1].Role != engine.RoleAssistant {
					earlier := prompt
					earlier.Messages = prompt.Messages[:i]
					require.True(t, bytes.HasPrefix(whole, bytes.TrimSuffix(r.Body(earlier), []byte("]}"))), "seed %d, message %d", seed, i)
				}
			}
		}
	})
}

func TestOnlyOpenAIGetsCustomCalls(t *testing.T) {
	prompt := chatPrompt(t, `{"model":"m","messages":[{"role":"user","content":"go"},
		{"role":"assistant","tool_calls":[{"id":"a","type":"custom","custom":{"name":"sh","input":"ls"}}]}]}`)
	const call = "messages.2.tool_calls.0."
	assert.JSONEq(t, `{"name":"sh","input":"ls"}`, gjson.GetBytes(renderer(t, "openai-strict/1").Body(prompt), call+"custom").Raw)
	assert.JSONEq(t, `{"name":"sh","arguments":"{\"input\":\"ls\"}"}`, gjson.GetBytes(renderer(t, "qwen/1").Body(prompt), call+"function").Raw)
}
