package chat

import "github.com/tidwall/gjson"

// joinReasoning makes whole blocks of the pieces in which OpenRouter streams reasoning_details.
// A signature comes last and covers the whole text, so pieces that went back would be refused.
func joinReasoning(pieces []string) (blocks []string) {
	var open object
	var last gjson.Result
	flush := func() {
		if !open.empty() {
			blocks = append(blocks, open.render())
			open = object{}
		}
	}
	for _, raw := range pieces {
		piece := gjson.Parse(raw)
		kind := piece.Get("type").Str
		if kind != last.Get("type").Str || piece.Get("index").Raw != last.Get("index").Raw || last.Get("signature").Str != "" {
			flush()
		}
		last = piece
		if kind != "reasoning.text" && kind != "reasoning.summary" {
			blocks = append(blocks, raw)
			continue
		}
		for key, value := range piece.ForEach {
			open.extend(key.Str, value, 0)
		}
	}
	flush()
	return blocks
}
