package testmodel

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// skipSignature is what Gemini takes in place of a signature of its own.
const skipSignature = "skip_thought_signature_validator"

var (
	plainName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	mistralID = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
)

// A rule is one demand that a provider adds to those of [Check].
type rule func(*request) *refusalError

// profiles holds each provider's rules. Where a provider only ignores another's fields,
// the stand-in refuses them, so that a leak fails a test.
var profiles = map[string][]rule{
	"":           nil,
	"compatible": nil,
	"openai": {
		refusesField("max_tokens"), plainCallNames, userParts("text image_url input_audio file"), callFields(""),
		messageFields(map[string]string{"system": "name", "developer": "name", "user": "name", "assistant": "name refusal audio"}),
	},
	"mistral": {
		onlyFields("model messages temperature top_p max_tokens stream stop random_seed metadata response_format tools tool_choice " +
			"presence_penalty frequency_penalty n prediction parallel_tool_calls prompt_mode safe_prompt"),
		oneSystem, alternation, noUserAfterTool, plainCallNames, nineCharacterIDs, noEmptyText, userParts("text image_url"),
		callFields("index"), messageFields(map[string]string{"assistant": "prefix", "tool": "name"}),
	},
	"qwen": {
		oneSystem, userFirst, userParts("text image_url input_audio"), callFields("index"),
		messageFields(map[string]string{"assistant": "reasoning_content"}),
	},
	"gemini": {
		refusesField("store"), oneSystem, alternation, noEmptyText, signedCalls, namedResults, userParts("text image_url input_audio"),
		callFields("extra_content"), messageFields(map[string]string{"assistant": "extra_content", "tool": "name"}),
	},
	"deepseek": {
		oneSystem, alternation, reasonedCalls, plainCallNames, userParts("text"), callFields("index"),
		messageFields(map[string]string{"user": "name", "assistant": "name reasoning_content"}),
	},
}

// CheckProfile is [Check] with the rules of a [Config.Profile].
func CheckProfile(profile string, body []byte) error {
	if err := Check(body); err != nil {
		return err
	}
	req, _ := parse(body)
	if refused := req.checkProfile(profile); refused != nil {
		return refused
	}
	return nil
}

func (r *request) checkProfile(profile string) *refusalError {
	rules, known := profiles[profile]
	if !known {
		return invalid("", "the test model has no profile %q", profile)
	}
	for _, rule := range rules {
		if refused := rule(r); refused != nil {
			return refused
		}
	}
	return nil
}

// stray returns a member of object whose name is not among the words of allowed, or "".
func stray(object gjson.Result, allowed string) string {
	for name := range object.ForEach {
		if !slices.Contains(strings.Fields(allowed), name.Str) {
			return name.Str
		}
	}
	return ""
}

func onlyFields(allowed string) rule {
	return func(r *request) *refusalError {
		if name := stray(gjson.ParseBytes(r.raw), allowed); name != "" {
			return invalid(name, "extra inputs are not permitted")
		}
		return nil
	}
}

func refusesField(name string) rule {
	return func(r *request) *refusalError {
		if gjson.GetBytes(r.raw, name).Exists() {
			return invalid(name, "it is not supported with this model")
		}
		return nil
	}
}

// each makes a rule of a check that returns what is wrong with a message, given the role before it.
func each(check func(m message, before string) string) rule {
	return func(r *request) *refusalError {
		before := ""
		for i, m := range r.messages {
			if problem := check(m, before); problem != "" {
				return invalid(messageParam(i), "%s", problem)
			}
			before = m.Role
		}
		return nil
	}
}

func when(wrong bool, format string, args ...any) string {
	if !wrong {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// messageFields takes the fields that each role may have beside the usual ones.
func messageFields(more map[string]string) rule {
	return each(func(m message, _ string) string {
		name := stray(gjson.ParseBytes(m.raw), "role content tool_calls tool_call_id "+more[m.Role])
		return when(name != "", "the field %q is not permitted", name)
	})
}

func callFields(more string) rule {
	return each(func(m message, _ string) string {
		for _, call := range gjson.GetBytes(m.raw, "tool_calls").Array() {
			if name := stray(call, "id type function "+more) + stray(call.Get("function"), "name arguments"); name != "" {
				return fmt.Sprintf("the field %q is not permitted in a tool call", name)
			}
		}
		return ""
	})
}

func userParts(allowed string) rule {
	return each(func(m message, _ string) string {
		unknown := slices.ContainsFunc(m.Content, func(p part) bool { return !slices.Contains(strings.Fields(allowed), p.Type) })
		return when(unknown, "a part's type must be one of: %s", allowed)
	})
}

var (
	oneSystem = each(func(m message, before string) string {
		return when(m.Role == "developer" || m.Role == "system" && before != "", "there may be one system message, at the beginning")
	})
	userFirst = each(func(m message, before string) string {
		return when(m.Role == "assistant" && (before == "" || before == "system"), "the conversation must start with a user turn")
	})
	alternation = each(func(m message, before string) string {
		repeats := m.Role == before && m.Role != "tool"
		return when(repeats || m.Role == "assistant" && before != "user" && before != "tool", "roles must alternate, the user first")
	})
	noUserAfterTool = each(func(m message, before string) string {
		return when(m.Role == "user" && before == "tool", "unexpected role 'user' after role 'tool'")
	})
	noEmptyText = each(func(m message, _ string) string {
		empty := slices.ContainsFunc(m.Content, func(p part) bool { return p.Text != nil && *p.Text == "" })
		return when(empty && m.Role != "tool" && m.ToolCalls == nil, "text must not be empty")
	})
	namedResults = each(func(m message, _ string) string {
		return when(m.Role == "tool" && m.Name == "", "a function response needs a name")
	})
	plainCallNames = each(func(m message, _ string) string {
		odd := slices.ContainsFunc(m.ToolCalls, func(c toolCall) bool { return !plainName.MatchString(c.Function.Name) })
		return when(odd, "a function's name must match %s", plainName)
	})
	nineCharacterIDs = each(func(m message, _ string) string {
		odd := slices.ContainsFunc(m.ToolCalls, func(c toolCall) bool { return !mistralID.MatchString(c.ID) })
		return when(odd, "a tool call's id must match %s", mistralID)
	})
	reasonedCalls = each(func(m message, _ string) string {
		return when(m.ToolCalls != nil && gjson.GetBytes(m.raw, "reasoning_content").Str == "", "reasoning_content must be passed back")
	})
	signedCalls = each(func(m message, _ string) string {
		if m.ToolCalls == nil {
			return ""
		}
		got := gjson.GetBytes(m.raw, "tool_calls.0."+signaturePath).Str
		return when(got != skipSignature && got != Signature(m.ToolCalls[0].Function.Name), "the thought_signature is missing or corrupt")
	})
)
