package node

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/internal/archive/textfile"
)

const maxFileBytes = 1 << 20

// namesFile matches the settings whose paths, in the file, are relative to it.
var namesFile = regexp.MustCompile(`(tls-(cert|key|ca)|-creds|^notes)$`)

// readFile fills in the settings that no flag or variable has set.
func (c *Config) readFile(settings *pflag.FlagSet, getenv func(string) string) error {
	path, dataGiven := c.File, settings.Changed("data")
	var files []*pflag.Flag
	settings.VisitAll(func(f *pflag.Flag) {
		if !f.Changed && namesFile.MatchString(f.Name) {
			files = append(files, f)
		}
	})
	root, err := parseFile(path)
	if err == nil {
		err = c.applyFile(root, settings, getenv)
	}
	if err != nil {
		return fmt.Errorf("config file %s: %w", path, err)
	}
	if !dataGiven && c.Data != "" && !filepath.IsAbs(c.Data) && !strings.HasPrefix(c.Data, "~/") {
		c.Data = filepath.Join(filepath.Dir(path), c.Data)
	}
	for _, f := range files {
		if file := f.Value.String(); file != "" && !filepath.IsAbs(file) {
			_ = f.Value.Set(filepath.Join(filepath.Dir(path), file)) // it takes any text
		}
	}
	return nil
}

// readLimited leaves the path out of its errors: the caller knows whether it may be shown.
func readLimited(path string, maxBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(file), int64(maxBytes)+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", maxBytes)
	}
	return text, errors.Unwrap(err)
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// respellJSON removes two things from valid JSON that the YAML parser refuses: tabs, and
// escaped surrogate pairs, for which it takes Go's escapes. Lines keep their numbers.
func respellJSON(text []byte) []byte {
	return jsonString.ReplaceAllFunc(bytes.ReplaceAll(text, []byte("\t"), []byte(" ")), func(literal []byte) []byte {
		value, _ := jsontext.AppendUnquote(nil, literal) // it replaces invalid UTF-8, the only fault left
		return strconv.AppendQuoteToASCII(nil, string(value))
	})
}

// parseFile returns the file's one document, which is null if it has none.
func parseFile(path string) (*yaml.Node, error) {
	text, err := readLimited(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	if json.Valid(text) {
		text = respellJSON(text)
	}
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil && strings.Contains(err.Error(), "unknown anchor"): // the parser would quote what may be a token
			return nil, errors.New("a value starts with * and names no anchor: put it in quotes")
		case err != nil:
			return nil, fmt.Errorf("it is neither YAML nor JSON: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(text))
		case isNull(document.Content[0]):
		case !isNull(root):
			return nil, fmt.Errorf("line %d: a second document begins, and only one is read", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// likelyCause names what the parser's own message does not.
func likelyCause(text []byte) string {
	switch has := func(part string) bool { return bytes.Contains(text, []byte(part)) }; {
	case has("```"):
		return " (it has a Markdown fence)"
	case has("\u00a0"):
		return " (it has a no-break space)"
	case has(" //") || has("\n//") || bytes.HasPrefix(text, []byte("//")):
		return " (comments start with #)"
	case has("\n\t"):
		return " (YAML is indented with spaces, not tabs)"
	}
	return ""
}

func (c *Config) applyFile(root *yaml.Node, settings *pflag.FlagSet, getenv func(string) string) error {
	sections := map[string]*yaml.Node{}
	err := eachMember(root, "the file", foldKey, func(key, value *yaml.Node) error {
		switch name := foldKey(key.Value); name {
		case "backends", "models", "tokens":
			sections[name] = value
			return nil
		case "plugins":
			return c.readCommands(value)
		case "tenants":
			return c.readTenants(value)
		case "prices":
			return c.readPrices(value)
		case "clients":
			return c.readClients(value)
		case foldKey(upstreamHeaders):
			if value.Kind == yaml.MappingNode {
				return c.readUpstreamHeaders(value)
			}
		}
		return applySetting(settings, key, value)
	})
	if err == nil && sections["tokens"] != nil {
		err = c.readTokens(sections["tokens"], getenv) // once token is known, which none may repeat
	}
	if err == nil && sections["backends"] != nil {
		err = c.readBackends(sections["backends"], getenv)
	}
	if err == nil && sections["models"] != nil {
		err = c.readModels(sections["models"]) // last, since they inherit what they leave out
	}
	return err
}

// eachMember visits a mapping's members. Two keys are the same if identity gives
// the same for them.
func eachMember(mapping *yaml.Node, what string, identity func(string) string, visit func(key, value *yaml.Node) error) error {
	if mapping.Kind != yaml.MappingNode && !isNull(mapping) {
		return fmt.Errorf("line %d: %s must be a mapping of keys to values", mapping.Line, what)
	}
	lines := map[string]int{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if first, repeated := lines[identity(key.Value)]; repeated {
			return fmt.Errorf("line %d: the key %q is on line %d already", key.Line, key.Value, first)
		}
		lines[identity(key.Value)] = key.Line
		if value.Alias != nil {
			value = value.Alias
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func findSetting(settings *pflag.FlagSet, key string) (setting *pflag.Flag) {
	settings.VisitAll(func(f *pflag.Flag) {
		if foldKey(f.Name) == foldKey(key) && f.Name != "config" {
			setting = f
		}
	})
	return setting
}

func applySetting(settings *pflag.FlagSet, key, value *yaml.Node) error {
	setting := findSetting(settings, key.Value)
	switch {
	case setting == nil:
		return fmt.Errorf("line %d: unknown key %q (docs/reference/configuration.md lists the keys)", key.Line, key.Value)
	case (setting.Name == "peers" || setting.Name == "summary-fallbacks") && value.Kind == yaml.SequenceNode:
		var items []string
		if err := value.Decode(&items); err != nil || setting.Changed {
			return err
		}
		return set(setting, setting.Name, strings.Join(items, ","))
	case value.Kind != yaml.ScalarNode:
		return fmt.Errorf("line %d: %s must be a single value, not a list or a mapping", key.Line, key.Value)
	case setting.Changed || isNull(value):
		return nil
	}
	return set(setting, fmt.Sprintf("line %d: %s", key.Line, key.Value), value.Value)
}

// foldKey makes one key of context-window, context_window and contextWindow.
func foldKey(key string) string {
	return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(key))
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }
