package testmodel

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

const (
	anthropicFields = "model max_tokens messages system tools tool_choice stream stop_sequences temperature top_p top_k " +
		"thinking metadata output_config service_tier cache_control container inference_geo speed diagnostics"
	maxCacheMarkers   = 4
	minThinkingBudget = 1024
)

// anthropicBlocks has the fields of each type of block, and where it may stand.
var anthropicBlocks = map[string]struct{ fields, places string }{
	"text":              {"text cache_control", "system user assistant tool_result"},
	"image":             {"source cache_control", "user tool_result"},
	"document":          {"source title cache_control", "user tool_result"},
	"tool_use":          {"id name input cache_control", "assistant"},
	"tool_result":       {"tool_use_id content is_error cache_control", "user"},
	"thinking":          {"thinking signature", "assistant"},
	"redacted_thinking": {"data", "assistant"},
}

var anthropicMedia = regexp.MustCompile(`^(image image/(jpeg|png|gif|webp)|document application/pdf)$`)

// anthropicRequest is a request to the Messages API, read block by block.
type anthropicRequest struct {
	gjson.Result
	// prefixes has, for each block, a hash of the prompt up to its end.
	prefixes []anthropicPrefix
	calls    map[string]bool
}

type anthropicPrefix struct {
	hash   string
	tokens int
	marker gjson.Result
}

// end is the prefix of all that has been read.
func (r *anthropicRequest) end() anthropicPrefix {
	if len(r.prefixes) == 0 {
		return anthropicPrefix{}
	}
	return r.prefixes[len(r.prefixes)-1]
}

func (r *anthropicRequest) extend(place string, block gjson.Result) {
	bare, _ := sjson.Delete(block.Raw, "cache_control") // fails only on a malformed path
	r.prefixes = append(r.prefixes, anthropicPrefix{
		hash:   fmt.Sprintf("%x", sha256.Sum256([]byte(r.end().hash+place+bare))),
		tokens: r.end().tokens + anthropicTokens(place, block), marker: block.Get("cache_control"),
	})
}

// signThinking binds thinking to all that came before its message, as newer models do.
func signThinking(prefix, thinking string) string {
	return fmt.Sprintf("E%x", sha256.Sum256([]byte(prefix+thinking)))
}

func anthropicTokens(place string, block gjson.Result) int {
	switch kind := block.Get("type").Str; {
	case place == "tools":
		return countText(block.Get("[name,description,input_schema]").Raw)
	case kind == "image" || kind == "document":
		return tokensPerImage
	}
	total := tokensPerMessage + countText(block.Get("text").Str+block.Get("thinking").Str+block.Get("name").Str+block.Get("input").Raw)
	for _, inner := range contentBlocks(block.Get("content")) {
		total += anthropicTokens("tool_result", inner)
	}
	return total
}

// contentBlocks reads content, for which a string is one text block.
func contentBlocks(content gjson.Result) []gjson.Result {
	if content.Type == gjson.String {
		return []gjson.Result{gjson.Parse(`{"type":"text","text":` + content.Raw + `}`)}
	}
	return content.Array()
}

func (r *anthropicRequest) check(body []byte) *refusalError {
	if !utf8.Valid(body) || !json.Valid(body) {
		return invalid("", "the body is not JSON in UTF-8")
	}
	for _, tool := range r.Get("tools").Array() {
		extra := stray(tool, "name description input_schema strict cache_control")
		if extra != "" || !callIDPattern.MatchString(tool.Get("name").Str) || tool.Get("input_schema.type").Str != "object" {
			return invalid("tools", "a tool has a plain name, the schema of an object and no unknown field")
		}
		r.extend("tools", tool)
	}
	for _, block := range contentBlocks(r.Get("system")) {
		if problem := blockProblem("system", block); problem != "" {
			return invalid("system", "%s", problem)
		}
		r.extend("system", block)
	}
	if refused := r.checkMessages(); refused != nil {
		return refused
	}
	if problem := cmp.Or(r.fieldProblem(), r.thinkingProblem(), r.markerProblem()); problem != "" {
		return invalid("", "%s", problem)
	}
	return nil
}

func (r *anthropicRequest) fieldProblem() string {
	temperature, choice := r.Get("temperature"), r.Get("tool_choice")
	blankStop := slices.ContainsFunc(r.Get("stop_sequences").Array(), func(s gjson.Result) bool { return strings.TrimSpace(s.Str) == "" })
	return cmp.Or(
		when(stray(r.Result, anthropicFields) != "", "%s: extra inputs are not permitted", stray(r.Result, anthropicFields)),
		when(r.Get("model").Str == "" || r.Get("max_tokens").Int() < 1, "model and max_tokens are required"),
		when(temperature.Num < 0 || temperature.Num > 1, "temperature ranges from 0 to 1"),
		when(temperature.Exists() && r.Get("top_p").Exists(), "temperature and top_p cannot both be specified"),
		when(blankStop, "each stop sequence must contain non-whitespace"),
		when(stray(r.Get("metadata"), "user_id") != "", "metadata holds only user_id"),
		when(choice.Exists() && !slices.Contains([]string{"auto", "any", "tool", "none"}, choice.Get("type").Str), "tool_choice has an unknown type"),
		when((choice.Exists() || len(r.calls) > 0) && !r.Get("tools.0").Exists(), "tool_choice and tool_use blocks need tools"),
	)
}

func (r *anthropicRequest) thinkingProblem() string {
	kind, budget, choice := r.Get("thinking.type").Str, r.Get("thinking.budget_tokens").Int(), r.Get("tool_choice.type").Str
	if kind != "enabled" {
		return ""
	}
	opening := "" // the type of the first block of the assistant's unfinished turn
	for _, m := range r.Get("messages").Array() {
		if first := m.Get("content.0.type").Str; m.Get("role").Str == "assistant" {
			opening = cmp.Or(opening, first, "text")
		} else if first != "tool_result" {
			opening = ""
		}
	}
	return cmp.Or(
		when(budget < minThinkingBudget || budget >= r.Get("max_tokens").Int(), "budget_tokens is at least 1024, and less than max_tokens"),
		when(choice == "any" || choice == "tool", "thinking may not be enabled when tool_choice forces tool use"),
		when(r.Get("top_k").Exists() || r.Get("temperature").Exists() && r.Get("temperature").Num != 1, "thinking takes no temperature or top_k"),
		when(opening != "" && !strings.HasSuffix(opening, "thinking"), "expected thinking or redacted_thinking, but found %s", opening),
	)
}

func (r *anthropicRequest) markerProblem() string {
	count, short := 0, false
	for _, p := range append(slices.Clip(r.prefixes), anthropicPrefix{marker: r.Get("cache_control")}) {
		if !p.marker.Exists() {
			continue
		}
		long := p.marker.Get("ttl").Str == "1h"
		if p.marker.Get("type").Str != "ephemeral" || long && short {
			return "cache_control is ephemeral, and a ttl of 1h must not come after one of 5m"
		}
		count, short = count+1, !long
	}
	return when(count > maxCacheMarkers, "a maximum of 4 blocks with cache_control may be provided, found %d", count)
}
