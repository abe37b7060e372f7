package recall

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
)

// Nothing here knows a tool by its name. What a call is about is read from the shape of its arguments.

const (
	// Of a reply's calls and of a call's arguments, only the first are described.
	mostCalls, mostArguments = 32, 32
	maxToolNameBytes         = 64
	maxPathBytes             = 200
)

// call is a tool call, as a digest tells of it.
type call struct {
	tool      string
	arguments []argument
	// file is the one that it names, if any.
	file string
	// entry is the index of its reply, and result that of its result, or 0.
	entry, result int
}

// argument is a string, number or truth value at any depth, under the name of the member that holds it.
type argument struct {
	name, value string
	isText      bool
}

// callsAt describes the calls of the entry at that index.
func callsAt(entries []engine.Entry, index int) (calls []call) {
	var ids []string
	for _, b := range entries[index].Content {
		if isCall(b) && len(calls) < mostCalls {
			c := call{entry: index, tool: oneLine(b.Name, maxToolNameBytes), arguments: appendArguments(nil, "", b.Arguments, 0)}
			c.file = fileIn(c.arguments)
			calls, ids = append(calls, c), append(ids, b.ID)
		}
	}
	for i := index + 1; i < len(entries) && entries[i].Role == engine.RoleToolResult; i++ {
		for n, id := range ids {
			if id == entries[i].ToolCallID && calls[n].result == 0 {
				calls[n].result = i
				break
			}
		}
	}
	return calls
}

func appendArguments(arguments []argument, name string, value engine.JSON, depth int) []argument {
	const maxDepth = 4
	text, isText := value.Text()
	if value.IsArray() {
		text, isText = joined(value)
	}
	switch {
	case len(arguments) >= mostArguments || value == "" || value == "null":
		return arguments
	case isText:
		return append(arguments, argument{name, text, true})
	case depth == maxDepth || !value.IsObject() && !value.IsArray():
		return append(arguments, argument{name: name, value: string(value)})
	}
	for element := range value.Elements() {
		arguments = appendArguments(arguments, name, element, depth+1)
	}
	for member, inner := range value.Members() {
		arguments = appendArguments(arguments, oneLine(member, maxToolNameBytes), inner, depth+1)
	}
	return arguments
}

// joined reads a list of strings, such as a command's words, as one text.
func joined(list engine.JSON) (text string, isText bool) {
	var words []string
	for element := range list.Elements() {
		if text, isText = element.Text(); !isText {
			return "", false
		}
		words = append(words, text)
	}
	return strings.Join(words, " "), true
}

var fileArgument = regexp.MustCompile(`^(\w+_)?file(_?path|_?name)?$`)

// fileIn prefers an argument that is just a path, to the first one near the start of a command or a patch.
func fileIn(arguments []argument) string {
	isPlain := func(word string) bool {
		return len(word) <= maxPathBytes && !strings.ContainsAny(word, "*|\"'`$=<>(){") && !needsFence(word)
	}
	for _, a := range arguments {
		// Only an argument's name tells a path with spaces, or with no extension, from other text.
		name := strings.ToLower(a.name)
		isNamed := a.isText && a.value != "" && fileArgument.MatchString(name) || name == "path" && hasExtension(a.value)
		if isPlain(a.value) && (isNamed || hasExtension(a.value) && !strings.Contains(a.value, " ")) {
			return a.value
		}
	}
	if len(arguments) > 0 {
		first := arguments[0].value
		for word := range strings.FieldsSeq(first[:min(len(first), 2*maxPathBytes)]) {
			word = strings.TrimRight(word, ";")
			// Inside a sentence, a word such as Node.js is more likely a name.
			if isPlain(word) && hasExtension(word) && (strings.Contains(word, "/") || !isUpper(word[0]) || strings.HasSuffix(first, word)) {
				return word
			}
		}
	}
	return ""
}

// describe gives the tool and its arguments in about that many bytes. Of a text of several lines, such as a
// file's content, it gives only the length, unless there is nothing else to say.
func (c call) describe(room int) string {
	parts := []string{c.tool}
	for i, a := range c.arguments {
		part := oneLine(a.value, room)
		switch lines := lineCount(a.value); {
		case a.value == c.file && c.file != "":
			parts = append(parts, c.file)
			continue
		case room <= 0:
			return strings.TrimSuffix(strings.Join(parts, " "), "…") + "…"
		case lines > 1 && (i > 0 || slices.ContainsFunc(c.arguments, func(a argument) bool { return a.value == c.file })):
			part = a.name + "=(" + count(lines, "line") + ")"
		case i > 0 || !a.isText:
			part = a.name + "=" + oneLine(a.value, max(room/2, minLineBytes))
		}
		parts, room = append(parts, part), room-len(part)
	}
	return strings.Join(parts, " ")
}

var lineJoiner = strings.NewReplacer("\r\n", " ", "\n\n", " ", "\n", " ", "\r", " ", "\u0085", " ", "\u2028", " ", "\u2029", " ")

// oneLine returns the start of a text, with no line break by which it could pose as another part of a record.
func oneLine(text string, maxBytes int) string {
	if text = strings.TrimSpace(text); len(text) <= maxBytes {
		return lineJoiner.Replace(text)
	}
	end := max(0, maxBytes)
	if space := strings.LastIndexAny(text[:end], " \n"); space > end/2 {
		end = space
	}
	return lineJoiner.Replace(text[:runeStart(text, end)]) + "…"
}

func runeStart(text string, i int) int {
	for i > 0 && i < len(text) && !utf8.RuneStart(text[i]) {
		i--
	}
	return i
}

func lineCount(text string) int { return 1 + strings.Count(strings.TrimSpace(text), "\n") }
