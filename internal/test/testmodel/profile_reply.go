package testmodel

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

const signaturePath = "extra_content.google.thought_signature"

// Reasoning is what the profile "deepseek" reasons, unless a script gives its own.
const Reasoning = "The next step follows from the last."

// Signature returns the thought signature that the profile "gemini" puts on a call to that function.
func Signature(function string) string {
	sum := sha256.Sum256([]byte(function))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// inProfile adds to a reply what that provider adds to its own.
func inProfile(profile string, message json.RawMessage, number int) json.RawMessage {
	set := func(path string, value any) {
		message, _ = sjson.SetBytes(message, path, value) // it fails only on a malformed path
	}
	calls := gjson.GetBytes(message, "tool_calls").Array()
	switch {
	case profile == "openai":
		set("annotations", []any{})
	case profile == "mistral":
		set("prefix", false)
		for i := range calls {
			set(fmt.Sprintf("tool_calls.%d.id", i), fmt.Sprintf("m%06d%02d", number, i))
		}
	case profile == "gemini" && len(calls) > 0:
		set("tool_calls.0."+signaturePath, Signature(calls[0].Get("function.name").Str))
	case profile == "deepseek" && !gjson.GetBytes(message, "reasoning_content").Exists():
		set("reasoning_content", Reasoning)
	}
	return message
}
