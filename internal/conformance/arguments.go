package conformance

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// checkSchema refuses what would make a provider refuse every prompt that has the tool, or
// would leave the model no way to call it.
func checkSchema(schema engine.JSON) error {
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		if schema.Get(keyword) != "" {
			return fmt.Errorf("its parameters have %s at the top, which providers refuse. Make each alternative an optional property", keyword)
		}
	}
	return checkProperties(schema)
}

func checkProperties(schema engine.JSON) error {
	properties := schema.Get("properties")
	if properties != "" && !properties.IsObject() {
		return fmt.Errorf(`its parameters have "properties" that are not an object: %.80s`, properties)
	}
	for required := range schema.Get("required").Elements() {
		if name, _ := required.Text(); properties.Get(name) == "" {
			return fmt.Errorf(`it requires %.80s, which is not among its "properties"`, required)
		}
	}
	for name, property := range properties.Members() {
		if typeOf(property) == "array" && property.Get("items") == "" {
			return fmt.Errorf(`its array %.80q has no "items", which providers refuse`, name)
		}
		if err := cmp.Or(checkProperties(property), checkProperties(property.Get("items"))); err != nil {
			return err
		}
	}
	return nil
}

// typeOf returns the first, if the schema allows several.
func typeOf(schema engine.JSON) string {
	name, _ := cmp.Or(firstOf(schema.Get("type")), schema.Get("type")).Text()
	return name
}

func firstOf(array engine.JSON) engine.JSON {
	for element := range array.Elements() {
		return element
	}
	return ""
}

// argumentsFor returns ways to call a tool that its schema allows: with what it requires, and with
// each optional property beside that. Strings are text, unless the schema restricts them or text is empty.
func argumentsFor(schema engine.JSON, text string) []engine.JSON {
	if example := firstOf(schema.Get("examples")); example.IsObject() && text == "" {
		return []engine.JSON{example}
	}
	least := requiredOf(schema, text)
	all := []engine.JSON{least}
	for name, property := range schema.Get("properties").Members() {
		if least.Get(name) == "" {
			all = append(all, least.With(name, valueFor(property, text)))
		}
	}
	return all
}

func requiredOf(schema engine.JSON, text string) engine.JSON {
	object := engine.JSON("{}")
	for required := range schema.Get("required").Elements() {
		name, _ := required.Text()
		object = object.With(name, valueFor(schema.Get("properties").Get(name), text))
	}
	return object
}

func valueFor(schema engine.JSON, text string) engine.JSON {
	kind := cmp.Or(typeOf(schema), "string")
	if fixed := cmp.Or(schema.Get("const"), firstOf(schema.Get("enum"))); fixed != "" {
		return fixed
	}
	if example := cmp.Or(firstOf(schema.Get("examples")), schema.Get("default")); example != "" && (kind != "string" || text == "") {
		return example
	}
	switch kind {
	case "integer", "number":
		return cmp.Or(schema.Get("minimum"), "1")
	case "boolean":
		return "true"
	case "array":
		return "[" + valueFor(schema.Get("items"), text) + "]"
	case "object":
		return requiredOf(schema, text)
	}
	return engine.JSONString(cmp.Or(text, commonWords))
}

// badValues are what a model may write for any property, whatever its schema says.
var badValues = []engine.JSON{
	"null", "true", "0", "-1", "1.5", "9223372036854775807", "1e300", `""`, `"-1"`, `"(["`, "[]", "[null]", `{"a":{}}`,
	engine.JSONString(strings.Repeat("é", 20_000)),
}

// badArgumentsFor returns no arguments, an unknown one, and each bad value for each property.
func badArgumentsFor(schema engine.JSON) []engine.JSON {
	all, least := []engine.JSON{"{}", `{"unknown":1}`}, requiredOf(schema, "")
	for name := range schema.Get("properties").Members() {
		for _, value := range badValues {
			all = append(all, least.With(name, value))
		}
	}
	return all
}
