package responses

import (
	"cmp"
	"iter"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// tool is one that a request declares. Other APIs have neither namespaces nor custom tools, so
// there it is a function with a flat name.
type tool struct {
	namespace, name string
	json            engine.JSON
	// preface is the description of the namespace, for its first tool.
	preface string
}

// defaultNamespace is where a tool is that names none.
const defaultNamespace = "functions"

func (t tool) flatName() string {
	if t.namespace == "" || t.namespace == defaultNamespace {
		return t.name
	}
	return t.namespace + "__" + t.name
}

func (t tool) flatDescription() engine.JSON {
	own := t.json.Get("description")
	if t.preface == "" {
		return own
	}
	return engine.JSONString("About the tools of " + t.namespace + ": " + t.preface + "\n\n" + wire.TextOf(own))
}

func (t tool) isCustom() bool { return t.json.Get("type") == `"custom"` }

// eachTool goes through a list, its namespaces and its items of additional tools.
func eachTool(list engine.JSON, namespace string) iter.Seq[tool] {
	return func(yield func(tool) bool) {
		for element := range list.Elements() {
			var kind, name, description, inner engine.JSON
			for member, value := range element.Members() {
				switch member {
				case "type":
					kind = value
				case "name":
					name = value
				case "description":
					description = value
				case "tools":
					inner = value
				}
			}
			if kind != `"namespace"` && kind != `"`+additionalTools+`"` {
				if !yield(tool{namespace: namespace, name: wire.TextOf(cmp.Or(name, kind)), json: element}) {
					return
				}
				continue
			}
			for t := range eachTool(inner, wire.TextOf(name)) {
				t.preface, description = cmp.Or(t.preface, wire.TextOf(description)), ""
				if !yield(t) {
					return
				}
			}
		}
	}
}

// toolTable looks up a tool by its flat name. It reads the list only if it is asked.
func toolTable(list engine.JSON) func(flatName string) tool {
	var byName map[string]tool
	return func(flatName string) tool {
		if byName == nil {
			byName = map[string]tool{}
			for t := range eachTool(list, "") {
				byName[t.flatName()] = t
			}
		}
		return cmp.Or(byName[flatName], tool{name: flatName})
	}
}

// allTools returns a request's, with the items that add more.
func allTools(tools, system engine.JSON, instructions []engine.Message) engine.JSON {
	all := slices.Collect(tools.Elements())
	for item := range system.Get("input").Elements() {
		if item.Get("type") == `"`+additionalTools+`"` {
			all = append(all, item)
		}
	}
	for _, m := range instructions {
		if len(m.Content) == 1 && m.Content[0].Type == extraKey+":"+additionalTools {
			all = append(all, m.Content[0].Extra.Get(extraKey).Get(itemKey))
		}
	}
	return wire.Array(all)
}

func toolsOf(req *wire.Request) func(flatName string) tool { return toolTable(declaredTools(req)) }

func declaredTools(req *wire.Request) engine.JSON {
	instructions := make([]engine.Message, len(req.Instructions))
	for i, in := range req.Instructions {
		instructions[i] = in.Message
	}
	return allTools(req.Tools, req.System, instructions)
}

// callItem returns a call to the tool, without its call_id and its arguments.
func (t tool) callItem(ids *ownIDs) engine.JSON {
	kind, prefix := engine.JSON(`"function_call"`), "fc"
	if t.isCustom() {
		kind, prefix = `"custom_tool_call"`, "ctc"
	}
	item := engine.ObjectOf("type", kind, "name", engine.JSONString(t.name), "namespace", wire.TextOrAbsent(t.namespace))
	if ids != nil {
		item = item.With("id", ids.next(prefix)).With("status", `"completed"`)
	}
	return item
}
