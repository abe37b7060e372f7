package node

import (
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
)

// readCommands reads the file's plugins.
func (c *Config) readCommands(plugins *yaml.Node) error {
	c.Commands = map[string]Command{}
	return eachMember(plugins, "plugins", strings.Clone, func(id, members *yaml.Node) error {
		if err := enginebus.CheckID(id.Value); err != nil {
			return fmt.Errorf("line %d: %w", id.Line, err)
		}
		command, err := readCommand(members, filepath.Dir(c.File))
		switch c.Commands[id.Value] = command; {
		case id.Value == engine.LegacyID:
			return fmt.Errorf("line %d: the id legacy is reserved", id.Line)
		case err == nil && len(command.Args) == 0:
			return fmt.Errorf("line %d: the plugin %q has no command", id.Line, id.Value)
		}
		return err
	})
}

func readCommand(members *yaml.Node, folder string) (command Command, err error) {
	command.Dir = folder
	err = eachMember(members, "a plugin", foldKey, func(key, value *yaml.Node) error {
		switch foldKey(key.Value) {
		case "command":
			// No shell reads it, so a string with spaces would be taken for one file's name.
			if value.Kind == yaml.ScalarNode && !isNull(value) && !strings.ContainsAny(value.Value, " \t") {
				command.Args = []string{value.Value}
			} else if value.Decode(&command.Args) != nil {
				return fmt.Errorf("line %d: command must be a list of the program and its arguments, such as [./engine, --data, state]", key.Line)
			}
		case "dir":
			if command.Dir = value.Value; !filepath.IsAbs(command.Dir) {
				command.Dir = filepath.Join(folder, command.Dir)
			}
		case "env":
			return eachMember(value, "env", strings.Clone, func(name, value *yaml.Node) error {
				if command.Env = append(command.Env, name.Value+"="+value.Value); value.Kind != yaml.ScalarNode {
					return fmt.Errorf("line %d: %s must be a single value", name.Line, name.Value)
				}
				return nil
			})
		default:
			return fmt.Errorf("line %d: unknown key %q (a plugin has command, dir and env)", key.Line, key.Value)
		}
		return nil
	})
	return command, err
}
