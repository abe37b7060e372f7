// Package render turns a prompt into the request body that one kind of backend takes.
//
// Each renderer has a name, which every logged plan repeats, and is a pure function of
// its prompt. Old logs have to reproduce, so a change to one byte of any output needs a
// new name, and the old code kept.
package render

import (
	"fmt"

	"github.com/turnpipe/turnpipe/internal/openai"
)

// Renderer writes one kind of request body.
type Renderer struct {
	Name string
	// Body changes nothing in the prompt that it is given.
	Body func(openai.Prompt) []byte
	// NeedsOutputCap says that the backend refuses a request with no cap on its reply.
	NeedsOutputCap bool
	// KeepsThreads says that Body heeds the prompt's Thread.
	KeepsThreads bool
	// Transparent says that a client's request can go through as it was sent.
	Transparent bool
}

// Compatible passes on all that a client or a provider wrote, for servers that take it.
var Compatible = Renderer{Name: openai.Renderer, Body: openai.Prompt.Render, Transparent: true}

// all holds every renderer that a log can name.
var all = []Renderer{
	Compatible,
	Anthropic,
	Responses,
	Text,
	{Name: "openai-strict/1", Body: strictOpenAI.body},
	{Name: "mistral/1", Body: mistral.body},
	{Name: "qwen/1", Body: qwen.body},
	{Name: "gemini/1", Body: gemini.body},
	{Name: "deepseek/1", Body: deepSeek.body},
}

// Named returns the renderer with that name. The empty name is [Compatible].
func Named(name string) (Renderer, error) {
	for _, r := range all {
		if r.Name == name || name == "" {
			return r, nil
		}
	}
	return Renderer{}, fmt.Errorf("this release has no renderer %q", name)
}
