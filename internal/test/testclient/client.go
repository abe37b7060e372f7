// Package testclient makes the requests of a client that resends its history, and changes it at random.
package testclient

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

// APIs are those that a client can speak.
var APIs = []wire.API{chat.API, anthropic.API, responses.API}

// dialect has the runs of elements that a history is made of. In them # stands for a number, and @ for a place for a cache marker.
type dialect struct {
	usual, rare []string
	members     []string
}

var padding = strings.Repeat(`a \"long\" text, [with] {marks}:\\`, 40)

var dialects = map[wire.API]dialect{
	chat.API: {
		usual: []string{
			`{"role":"assistant","content":"reply \"#\"\n"}|{"role":"user","content":[{"type":"text","text":"asks # \u00e9"@}]}`,
			`{"role":"assistant","tool_calls":[{"id":"c#","function":{"name":"f","arguments":"{\"n\": #}"}}]}|{"role":"tool","tool_call_id":"c#","content":"\\"}`,
		},
		rare: []string{
			`{"role":"system","content":"rule #"}`, `{"role":"assistant","content":"again #"}`, `{"role":"user","content":"more #"}`,
			`{"role":"assistant","tool_calls":[{"id":"same id","function":{"name":"f"}}]}|{"role":"tool","tool_call_id":"same id","content":""}`,
		},
		members: []string{`"tools":[{"type":"function","function":{"name":"f#","description":"` + padding + `"}}]`, `"max_tokens":#`},
	},
	anthropic.API: {
		usual: []string{
			`{"role":"assistant","content":[{"type":"text","text":"reply \"#\"\n"@}]}|{"role":"user","content":[{"type":"text","text":"asks # \u00e9"@}]}`,
			`{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"s#"},{"type":"tool_use","id":"c#","name":"f","input":{"n":#}}]}|` +
				`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c#","content":[{"type":"text","text":"\\"@}]@}]}`,
		},
		rare: []string{
			`{"role":"system","content":[{"type":"text","text":"rule #"@}]}`, `{"role":"assistant","content":[{"type":"text","text":"again #"}]}`,
			`{"role":"user","content":"more #"}`, `{"role":"assistant","content":[{"type":"thinking","thinking":"only","signature":"s#"}]}`,
			`{"role":"assistant","content":[{"type":"server_tool_use","id":"server","name":"search","input":{}}]}|{"role":"user","content":"wait"}`,
			`{"role":"assistant","content":[{"type":"search_tool_result","tool_use_id":"server"}]}|{"role":"user","content":""}`,
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1"},{"type":"text","text":"and #"}]}`,
			`{"role":"user","content":[{"type":"text","text":"kept #","cache_control":{"type":"ephemeral","ttl":"1h"}}]}`,
			`{"role":"assistant","content":[{"type":"tool_use","id":"same","name":"f","input":{}}]}|{"role":"user","content":[{"type":"tool_result","tool_use_id":"same"}]}`,
		},
		members: []string{
			`"tools":[{"name":"f#","description":"` + padding + `"@}]`, `"system":[{"type":"text","text":"# ` + padding + `"@}]`,
			`"thinking":{"type":"enabled","budget_tokens":200#}`,
		},
	},
	responses.API: {
		usual: []string{
			`{"role":"assistant","id":"m#","content":[{"type":"output_text","text":"reply \"#\"\n"}]}|{"role":"user","content":"asks # \u00e9"}`,
			`{"type":"reasoning","id":"r#"}|{"type":"custom_tool_call","call_id":"c#","name":"f","input":"x"}|{"type":"custom_tool_call_output","call_id":"c#","output":"\\"}`,
		},
		rare: []string{
			`{"role":"developer","content":"rule #"}`, `{"role":"assistant","content":"again #"}`, `{"role":"user","content":"more #"}`, `{"type":"unheard_of"}`,
			`{"type":"function_call_output","call_id":"c2","output":"late"}`, `{"type":"compaction","encrypted_content":"#"}`,
			`{"type":"additional_tools","role":"developer","tools":[]}`, `{"type":"item_reference","id":"m1"}`,
		},
		members: []string{`"tools":[{"type":"custom","name":"f#","description":"` + padding + `"}]`, `"instructions":"# ` + padding + `"`, `"context_management":[#]`},
	},
}

// Client has one conversation.
type Client struct {
	api    wire.API
	random *rand.Rand
	// comma is how it parts elements.
	comma            string
	members, history []string
	count            int
}

// New returns a client that has yet to send anything.
func New(api wire.API, random *rand.Rand) *Client {
	c := &Client{api: api, random: random, comma: []string{",", ", ", "\n,\t"}[random.IntN(3)], members: []string{`"model":"m"`, ""}}
	for _, member := range dialects[api].members {
		if random.IntN(3) > 0 {
			c.members = append(c.members, c.number(member))
		}
	}
	random.Shuffle(len(c.members), func(i, j int) { c.members[i], c.members[j] = c.members[j], c.members[i] })
	if random.IntN(2) == 0 {
		c.history = c.run(dialects[api].rare[:1])
	}
	c.history = append(c.history, `{"role":"user","content":"hello"}`)
	return c
}

func (c *Client) number(text string) string {
	c.count++
	return strings.ReplaceAll(text, "#", fmt.Sprint(c.count))
}

func (c *Client) run(choices []string) []string {
	return strings.Split(c.number(choices[c.random.IntN(len(choices))]), "|")
}

// Next returns the body of its next request.
func (c *Client) Next() []byte {
	d, at := dialects[c.api], c.random.IntN(len(c.history))
	switch c.random.IntN(24) {
	case 0:
		c.history = c.history[:at+1]
	case 1:
		c.history = slices.Insert(c.history, at, c.run(d.rare)...)
	case 2:
		c.history[at] = strings.Replace(c.history[at], "1", "2", 1)
	case 3:
		c.members[c.random.IntN(len(c.members))] += " "
	case 4:
		member := c.number(d.members[c.random.IntN(len(d.members))])
		name, _, _ := strings.Cut(member, ":")
		c.members = append(slices.DeleteFunc(c.members, func(old string) bool { return strings.HasPrefix(old, name) }), member)
	case 5, 6, 7:
		c.history = append(c.history, c.run(d.rare)...)
	default:
		c.history = append(c.history, c.run(d.usual)...)
	}
	const marker = `,"cache_control":{"type":"ephemeral"}`
	marked := max(0, len(c.history)-c.random.IntN(4))
	list := slices.Clone(c.history)
	for i := range list[:marked] {
		list[i] = strings.ReplaceAll(list[i], "@", "")
	}
	members := slices.Clone(c.members)
	members[slices.IndexFunc(members, func(m string) bool { return strings.TrimSpace(m) == "" })] = `"` + c.api.HistoryName() + `": [` + strings.Join(list, c.comma) + "]"
	return []byte(strings.ReplaceAll("{"+strings.Join(members, c.comma)+"}", "@", marker))
}
