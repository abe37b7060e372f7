package backend

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

// readWhole reads a completion that came as one JSON document. A client that
// asked for a stream gets it as one.
func readWhole(r *bufio.Reader, out *outlet) ([]byte, error) {
	body, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	// Stray bytes, once stored, would make a provider refuse every later turn.
	doc := strings.ToValidUTF8(string(body), "\uFFFD")
	if !json.Valid([]byte(doc)) {
		return nil, cutError("is neither complete JSON nor a stream: %s", plainText(doc))
	}
	root := gjson.Parse(doc)
	if failure, ok := embeddedError(root); ok {
		return nil, failure
	}
	choices := root.Get("choices")
	if !choices.IsArray() || !choices.Get("0.message").IsObject() {
		return nil, cutError("has no choices[0].message: %s", doc)
	}
	if choices.Get("#").Int() > maxChoices {
		return nil, cutError("has more than %d choices", maxChoices)
	}
	if doc, err = editEach(doc, "choices", repairChoice); err != nil {
		return nil, err
	}

	completion := []byte(doc)
	if out.relay != nil {
		for _, chunk := range Chunks(completion, true) {
			if err := out.send(string(chunk)); err != nil {
				return nil, err
			}
		}
	}
	return completion, nil
}

func repairChoice(choice gjson.Result) (string, error) {
	var calls toolCalls
	return editEach(choice.Raw, "message.tool_calls", func(call gjson.Result) (string, error) {
		_, repaired, err := calls.open(call)
		if err != nil {
			return "", err
		}
		if fn := call.Get("function"); fn.IsObject() && fn.Get("arguments").Type == gjson.Null {
			return setRaw(repaired, "function.arguments", `"{}"`), nil
		}
		return stringifyArguments(repaired), nil
	})
}
