package engine_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
)

var canonicalForms = map[string]engine.JSON{
	" { \"b\" : [ 1.0, 1e3 ,-0 ],\n\t\"a\" : null } ": `{"b":[1.0,1e3,-0],"a":null}`,
	`12345678901234567890123`:                         `12345678901234567890123`,
	`"a  b\u003c\/\u00e9\ud83d\ude00"`:                `"a  b</é😀"`,
	`"\u000a\u0008\u001F\u0022\\u0041"`:               `"\n\b\u001f\"\\u0041"`,
	`{"\u0061":"\\","":[{},[],",:]}"]}`:               `{"a":"\\","":[{},[],",:]}"]}`,
	`"\ud800"`:                                        "\"\uFFFD\"",
	"\"a\xffb\"":                                      "\"a\uFFFDb\"",
}

func TestParseJSON(t *testing.T) {
	for text, want := range canonicalForms {
		got, err := engine.ParseJSON([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "{", "[1,]", "1 2", "\"\n\""} {
		_, err := engine.ParseJSON([]byte(text))
		assert.Error(t, err, text)
	}
}

func TestMembersAndElements(t *testing.T) {
	const j engine.JSON = `{"a":1,"b":[{"c":"],"},"\""],"a":2}`
	assert.EqualValues(t, "2", j.Get("a"), "the last wins, as in encoding/json")
	assert.Empty(t, j.Get("c"))
	assert.Equal(t, []engine.JSON{`{"c":"],"}`, `"\""`}, slices.Collect(j.Get("b").Elements()))
	assert.Empty(t, slices.Collect(j.Elements()))
	assert.EqualValues(t, `{"a":3,"z":true}`, j.With("a", "3").With("b", "").With("z", "true"))
	assert.Empty(t, j.With("a", "").With("b", ""))
}

func TestObject(t *testing.T) {
	var o engine.Object
	o.Add("absent", "")
	assert.Empty(t, o.JSON())
	assert.Equal(t, "{}", string(o.Close()))
	o.AddText("a\"", "")
	o.AddAll(`{"b":{},"c":1,"d":"{"}`, "c")
	assert.EqualValues(t, `{"a\"":"","b":{},"d":"{"}`, o.JSON())
	assert.EqualValues(t, `{"b":{}}`, o.JSON().Without("a\"", "d"))

	o = engine.Object("[1,{")
	o.Add("a", "1")
	o.Add("b", "2")
	assert.Equal(t, `[1,{"a":1,"b":2}`, string(o.Close()))

	assert.EqualValues(t, `{"a":1,"c":null}`, engine.ObjectOf("a", "1", "b", "", "c", "null"))
	assert.Empty(t, engine.ObjectOf("a", ""))
}

// decoded is j as encoding/json reads it.
func decoded(t *testing.T, text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value))
	return value
}

// walked is j as its own methods read it.
func walked(t *testing.T, j engine.JSON) any {
	switch text, isText := j.Text(); {
	case isText:
		return text
	case j.IsObject():
		members := map[string]any{}
		for name, value := range j.Members() {
			members[name] = walked(t, value)
		}
		return members
	case j.IsArray():
		elements := []any{}
		for element := range j.Elements() {
			elements = append(elements, walked(t, element))
		}
		return elements
	}
	return decoded(t, []byte(j))
}

// spaceOrString matches, in valid JSON, all that the canonical form may change.
var spaceOrString = regexp.MustCompile(`\s+|"(?:[^"\\]|\\.)*"`)

// frozenForm is the canonical form that logged prompts were hashed in, made without jsontext.
func frozenForm(t *testing.T, text []byte) string {
	return string(spaceOrString.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] != '"' {
			return nil
		}
		return engine.AppendJSONString(nil, decoded(t, match).(string))
	}))
}

func TestEveryCharacterKeepsItsCanonicalForm(t *testing.T) {
	var escaped, literal []byte
	for unit := range 1 << 16 {
		escaped = fmt.Appendf(escaped, `\u%04X`, unit)
		literal = utf8.AppendRune(literal, rune(unit))
	}
	for _, text := range []string{`"` + string(escaped) + `"`, string(engine.JSONString(string(literal))), "\"\xff\xfe \xe2\x82 \xed\xa0\x80\""} {
		got, err := engine.ParseJSON([]byte(text))
		require.NoError(t, err)
		assert.True(t, frozenForm(t, []byte(text)) == string(got), "%.20q", text)
	}
}

func FuzzParseJSON(f *testing.F) {
	for text := range canonicalForms {
		f.Add([]byte(text))
	}
	for _, broken := range []string{`"a`, `"a\`, `"a\x"`, `"\u12"`, `"\u12g4 text"`, "\"a\nb\"", `["a\\""]`, `["a" "b"]`} {
		f.Add([]byte(broken))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		j, err := engine.ParseJSON(text)
		require.Equal(t, json.Valid(text), err == nil)
		if err != nil {
			return
		}
		require.True(t, utf8.ValidString(string(j)))
		require.Equal(t, decoded(t, text), walked(t, j))

		require.Equal(t, frozenForm(t, text), string(j))

		reencoded, err := json.MarshalIndent(j, "", " ")
		require.NoError(t, err)
		var again engine.JSON
		require.NoError(t, json.Unmarshal(reencoded, &again))
		require.Equal(t, j, again, "another encoder must not change the canonical form")
	})
}
