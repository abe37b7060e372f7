package demo

import (
	_ "embed" // for the samples
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/engine"
)

//go:embed samples.yaml
var samplesFile string

type object = map[string]any

type sample struct {
	Key, System string
	Turns       []turn
}

type turn struct {
	User  string
	Tools []toolUse
	Reply string
	// Note is all that a summary keeps of the turn.
	Note string
}

type toolUse struct{ Run, Output string }

func (u toolUse) arguments() string { return `{"command":` + string(engine.JSONString(u.Run)) + `}` }

const toolName = "shell"

var tools = []object{{"type": "function", "function": object{
	"name": toolName, "description": "Run a command on the operations host, and return what it prints.",
	"parameters": object{"type": "object", "required": []string{"command"}, "properties": object{"command": object{"type": "string"}}},
}}}

func readSamples() (samples []sample, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(samplesFile))
	decoder.KnownFields(true)
	err = decoder.Decode(&samples)
	return samples, err
}
