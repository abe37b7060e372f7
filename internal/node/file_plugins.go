package node

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// readCommands reads the file's plugins.
func (c *Config) readCommands(plugins *yaml.Node) error {
	c.Commands = map[string]Command{}
	return eachMember(plugins, "plugins", strings.Clone, func(id, members *yaml.Node) error {
		if err := protocol.CheckID(id.Value); err != nil {
			return fmt.Errorf("line %d: %w", id.Line, err)
		}
		command, err := readCommand(members, filepath.Dir(c.File))
		switch c.Commands[id.Value] = command; {
		case id.Value == engine.LegacyID:
			return fmt.Errorf("line %d: the id legacy is reserved", id.Line)
		case err == nil && (len(command.Args) == 0 || command.Args[0] == ""):
			return fmt.Errorf("line %d: the plugin %q has no command", id.Line, id.Value)
		}
		return err
	})
}

func readCommand(members *yaml.Node, folder string) (command Command, err error) {
	command.Dir = folder
	err = eachMember(members, "a plugin", foldKey, func(key, value *yaml.Node) (err error) {
		switch foldKey(key.Value) {
		case "command":
			command.Args, err = readArgs(key, value)
		case "dir":
			if command.Dir, err = readText(key, value); !filepath.IsAbs(command.Dir) {
				command.Dir = filepath.Join(folder, command.Dir)
			}
		case "env":
			command.Env, err = readEnv(value)
		default:
			err = fmt.Errorf("line %d: unknown key %q (a plugin has command, dir and env)", key.Line, key.Value)
		}
		return err
	})
	return command, err
}

// readArgs takes each argument as it was typed, where a decoder would drop null and ~.
func readArgs(key, value *yaml.Node) (args []string, err error) {
	notAList := fmt.Errorf("line %d: command must be a list of the program and its arguments, such as [./engine, --data, state]", key.Line)
	if value.Kind != yaml.SequenceNode {
		// No shell reads it, so a string with spaces would be taken for one file's name.
		program, err := readText(key, value)
		if err != nil || strings.ContainsAny(program, " \t\n") {
			return nil, notAList
		}
		return []string{program}, nil
	}
	for _, arg := range value.Content {
		if arg = cmp.Or(arg.Alias, arg); arg.Kind != yaml.ScalarNode {
			return nil, notAList
		}
		args = append(args, arg.Value)
	}
	return args, nil
}

func readEnv(variables *yaml.Node) (env []string, err error) {
	err = eachMember(variables, "env", strings.Clone, func(name, value *yaml.Node) error {
		switch {
		case name.Value == "" || strings.Contains(name.Value, "="):
			return fmt.Errorf("line %d: %q is no variable's name: write NAME: value", name.Line, name.Value)
		case name.Value == "PIPELINE_BUS_URL":
			return fmt.Errorf("line %d: the gateway sets PIPELINE_BUS_URL itself", name.Line)
		}
		text, err := readText(name, value)
		env = append(env, name.Value+"="+text)
		return err
	})
	return env, err
}

// readText gives null as the empty text.
func readText(key, value *yaml.Node) (string, error) {
	switch {
	case value.Kind != yaml.ScalarNode:
		return "", fmt.Errorf("line %d: %s must be a single value", key.Line, key.Value)
	case isNull(value):
		return "", nil
	}
	return value.Value, nil
}
