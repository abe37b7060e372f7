package e2e

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// decodedStrings returns every string of a JSON value, and of the JSON in its tool calls' arguments.
func decodedStrings(value any) (all []string) {
	switch v := value.(type) {
	case string:
		return []string{v}
	case []any:
		for _, element := range v {
			all = append(all, decodedStrings(element)...)
		}
	case map[string]any:
		for name, member := range v {
			all = append(all, decodedStrings(member)...)
			var inner any
			if text, isText := member.(string); isText && name == "arguments" && json.Unmarshal([]byte(text), &inner) == nil {
				all = append(all, decodedStrings(inner)...)
			}
		}
	}
	return all
}

func plainly(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), " ")) }

func TestRealDataFindAgreesWithAPlainSearchOfTheBody(t *testing.T) {
	t.Parallel()
	lines := publicLines(t, "pi", "large-session.jsonl")[:400]
	var texts [][]rune
	for _, line := range lines {
		blocks := gjson.Get(line, "message.content.#.[text,thinking,arguments]").Value()
		for _, text := range slices.Sorted(slices.Values(decodedStrings(blocks))) {
			if len(plainly(text)) >= 40 {
				texts = append(texts, []rune(text))
			}
		}
	}
	for i, api := range backendAPIs {
		for j, engine := range []string{"legacy", "recall"} {
			t.Run(api+"/"+engine, func(t *testing.T) {
				t.Parallel()
				g := startOn(t, api, "--engine="+engine, "--context-window=48000")
				s := offering(g.Session("s"), "read")
				s.Post("/import", strings.Join(lines, "")).OK()
				require.Equal(t, engine, servedBy(s.Say("Which files hold the themes?")))
				var body any
				require.NoError(t, json.Unmarshal(lastTurnCall(g).Body, &body))
				sent := decodedStrings(body)
				for k := range sent {
					sent[k] = plainly(sent[k])
				}

				random, answers := rand.New(rand.NewPCG(uint64(i), uint64(j))), map[bool]int{}
				for range 60 {
					// The later texts are drawn more often, since the prompt has more of them.
					text := texts[max(random.IntN(len(texts)), random.IntN(len(texts)))]
					start := random.IntN(len(text) - 20)
					stretch := string(text[start:min(len(text), start+20+random.IntN(300))])
					if len(plainly(stretch)) < 12 {
						continue
					}
					want := slices.ContainsFunc(sent, func(text string) bool { return strings.Contains(text, plainly(stretch)) })
					found := findAt(s, "latest", stretch)
					assert.Equal(t, want, found.Get("seen").Bool(), "%q", stretch)
					assert.Positive(t, found.Get("matched").Int(), "%q", stretch)
					answers[want]++
				}
				assert.Greater(t, min(answers[true], answers[false]), 3, "both answers must be tried")
			})
		}
	}
}
