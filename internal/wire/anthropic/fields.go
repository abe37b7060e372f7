package anthropic

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	// defaultOutputCap is for a prompt that names none. Every model allows it.
	defaultOutputCap  = 4096
	minThinkingBudget = 1024
)

// budgetedModels are the models from before adaptive thinking, which take only a budget.
var budgetedModels = regexp.MustCompile(`claude-(3|(opus|sonnet|haiku)-4(-[015]\b|-\d{8}|"))`)

// efforts has what each reasoning_effort becomes, for either kind of model.
var efforts = map[engine.JSON]struct{ effort, budget engine.JSON }{
	`"minimal"`: {`"low"`, "1024"},
	`"low"`:     {`"low"`, "2048"},
	`"medium"`:  {`"medium"`, "4096"},
	`"high"`:    {`"high"`, "16384"},
	`"xhigh"`:   {`"xhigh"`, "32768"},
	`"max"`:     {`"max"`, "32768"},
}

var takenFields = []string{
	"model", "max_tokens", "max_completion_tokens", "temperature", "top_p", "top_k", "stop", "stop_sequences", "tool_choice", "parallel_tool_calls",
	"reasoning_effort", "thinking", "output_config", "response_format", "metadata", "user", "safety_identifier", "cache_control",
	"container", "inference_geo", "speed", "service_tier",
}

func takes(field string) bool { return slices.Contains(takenFields, field) }

// fields returns the names and values of all but the content. The API refuses a field
// that it does not know, so what is not named here is dropped.
func (a *prompt) fields(p wire.Prompt) []engine.JSON {
	get := func(name string) engine.JSON { return unlessNull(p.Fields.Get(name)) }
	asked := max(wire.Count(get("max_tokens")), wire.Count(get("max_completion_tokens")))
	outputCap := cmp.Or(p.MaxOutput, asked, defaultOutputCap)
	choice := a.toolChoice(p)
	thinking, output := reasoningFields(p.Fields)
	if thinking.Get("type") == `"enabled"` {
		forced := choice.Get("type") == `"any"` || choice.Get("type") == `"tool"`
		thinking = fitBudget(thinking, outputCap)
		if forced || a.lacksThinking {
			thinking = ""
		}
	}
	if schema := get("response_format").Get("json_schema").Get("schema"); schema.IsObject() && output.Get("format") == "" {
		output = output.With("format", engine.ObjectOf("type", `"json_schema"`, "schema", schema))
	}
	user := cmp.Or(unlessNull(get("metadata").Get("user_id")), get("safety_identifier"), get("user"))
	fields := []engine.JSON{
		"model", get("model"), "max_tokens", wire.Number(outputCap), "stream", get("stream"),
		"thinking", thinking, "output_config", output, "tool_choice", choice,
		"stop_sequences", stopSequences(cmp.Or(get("stop_sequences"), get("stop"))), "metadata", engine.ObjectOf("user_id", user),
		"container", get("container"), "inference_geo", get("inference_geo"), "speed", get("speed"),
	}
	if tier := get("service_tier"); tier == `"auto"` || tier == `"standard_only"` {
		fields = append(fields, "service_tier", tier)
	}
	if thinking == "" || thinking.Get("type") == `"disabled"` {
		fields = append(fields, samplingFields(get("temperature"), get("top_p"), get("top_k"))...)
	}
	return fields
}

// reasoningFields maps reasoning_effort, where the API's own fields leave room.
func reasoningFields(fields engine.JSON) (thinking, output engine.JSON) {
	thinking, output = unlessNull(fields.Get("thinking")), unlessNull(fields.Get("output_config"))
	level, known := efforts[fields.Get("reasoning_effort")]
	switch {
	case !known:
		return thinking, output
	case budgetedModels.MatchString(string(fields.Get("model"))):
		return cmp.Or(thinking, engine.ObjectOf("type", `"enabled"`, "budget_tokens", level.budget)), output
	}
	return cmp.Or(thinking, `{"type":"adaptive"}`), output.With("effort", cmp.Or(output.Get("effort"), level.effort))
}

// fitBudget keeps the budget under the cap, and gives up thinking if none would be.
func fitBudget(thinking engine.JSON, outputCap int) engine.JSON {
	budget := wire.Count(thinking.Get("budget_tokens"))
	if budget >= outputCap {
		budget = outputCap / 2
	}
	budget = max(budget, minThinkingBudget)
	if budget >= outputCap {
		return ""
	}
	return thinking.With("budget_tokens", wire.Number(budget))
}

// samplingFields keeps the temperature in range. Models refuse top_p beside it.
func samplingFields(temperature, topP, topK engine.JSON) []engine.JSON {
	if temperature == "" {
		return []engine.JSON{"top_p", topP, "top_k", topK}
	}
	if value, _ := strconv.ParseFloat(string(temperature), 64); value > 1 {
		temperature = "1"
	}
	return []engine.JSON{"temperature", temperature, "top_k", topK}
}

func stopSequences(stop engine.JSON) engine.JSON {
	stops := slices.AppendSeq([]engine.JSON{stop}, stop.Elements())
	return wire.ArrayOrAbsent(slices.DeleteFunc(stops, func(j engine.JSON) bool {
		text, _ := j.Text()
		return strings.TrimSpace(text) == ""
	}))
}

func (a *prompt) toolChoice(p wire.Prompt) engine.JSON {
	choice := p.Fields.Get("tool_choice")
	switch name := choice.Get("function").Get("name"); {
	case len(a.tools) == 0:
		return ""
	case !p.Tools.IsArray() || p.Tools == "[]" || choice == `"none"` || choice.Get("type") == `"none"`:
		return `{"type":"none"}`
	case choice == `"required"`:
		choice = `{"type":"any"}`
	case name != "":
		choice = engine.ObjectOf("type", `"tool"`, "name", name)
	case !slices.Contains([]engine.JSON{`"auto"`, `"any"`, `"tool"`}, choice.Get("type")):
		choice = ""
	}
	if p.Fields.Get("parallel_tool_calls") == "false" {
		return cmp.Or(choice, `{"type":"auto"}`).With("disable_parallel_tool_use", "true")
	}
	return choice
}

// noteUnmet names what a prompt asks for and its body does not, because of the API's rules.
func noteUnmet(p wire.Prompt, body engine.JSON, c *wire.Carrier) {
	for _, name := range []string{"temperature", "top_p", "top_k", "service_tier"} {
		if asked := unlessNull(p.Fields.Get(name)); asked != "" && asked != body.Get(name) {
			c.Lose(name)
		}
	}
	if thinking, _ := reasoningFields(p.Fields); thinking != "" && body.Get("thinking") == "" {
		c.Lose("thinking")
	}
	if format := p.Fields.Get("response_format").Get("type"); format != "" && format != `"text"` && body.Get("output_config").Get("format") == "" {
		c.Lose("response_format")
	}
	for tool := range p.Tools.Elements() {
		if tool.Get("function").Get("strict") == "true" {
			c.Lose("tools.strict")
		}
	}
}
