// Package render turns a prompt into the request body that one kind of backend takes.
package render

import (
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

var registered = []wire.Renderer{
	Anthropic, Responses, Text,
	{Name: "openai-strict/1", Reads: chat.API, Body: strictOpenAI.body},
	{Name: "mistral/1", Reads: chat.API, Body: mistral.body},
	{Name: "qwen/1", Reads: chat.API, Body: qwen.body},
	{Name: "gemini/1", Reads: chat.API, Body: gemini.body},
	{Name: "deepseek/1", Reads: chat.API, Body: deepSeek.body},
}

func init() { wire.Register(registered...) }
