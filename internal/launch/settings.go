package launch

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
)

// settings is an object from an agent's JSON or TOML. Reading what it lacks gives a zero value.
type settings map[string]any

func (s settings) object(path ...string) settings {
	for _, name := range path {
		s, _ = s[name].(map[string]any)
	}
	return s
}

func (s settings) text(name string) string {
	text, _ := s[name].(string)
	return text
}

// put sets the member at a path, and makes the objects on the way.
func (s settings) put(value any, path ...string) {
	for _, name := range path[:len(path)-1] {
		if s.object(name) == nil {
			s[name] = map[string]any{}
		}
		s = s.object(name)
	}
	s[path[len(path)-1]] = value
}

// merge lays other over s, member by member.
func (s settings) merge(other settings) {
	for name, value := range other {
		inner, isObject := value.(map[string]any)
		if !isObject {
			s[name] = value
			continue
		}
		if s.object(name) == nil {
			s[name] = map[string]any{}
		}
		s.object(name).merge(inner)
	}
}

func (s settings) json() []byte {
	text, _ := json.Marshal(s) // it holds only what JSON can
	return text
}

// Each pattern takes a string first, so that it finds nothing inside one.
var (
	stringOrComment   = regexp.MustCompile(`(?s)("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/`)
	stringOrLastComma = regexp.MustCompile(`(?s)("(?:[^"\\]|\\.)*")|,(\s*[]}])`)
)

// parseJSON allows comments and trailing commas. It returns nil for what is no object.
func parseJSON(text []byte) (s settings) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if json.Unmarshal(text, &s) == nil {
		return s
	}
	text = stringOrComment.ReplaceAll(text, []byte("$1"))
	text = stringOrLastComma.ReplaceAll(text, []byte("$1$2"))
	if json.Unmarshal(text, &s) != nil {
		return nil
	}
	return s
}

// readJSON returns nil for a file that is missing or broken. The agent says best what is wrong with one.
func readJSON(path string) settings {
	text, _ := os.ReadFile(path)
	return parseJSON(text)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// ancestors returns a folder and those above it, nearest first.
func ancestors(dir string) []string {
	dirs := []string{dir}
	for ; filepath.Dir(dir) != dir; dir = filepath.Dir(dir) {
		dirs = append(dirs, filepath.Dir(dir))
	}
	return dirs
}
