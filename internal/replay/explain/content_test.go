package explain

import (
	"testing"

	"github.com/turnpipe/turnpipe/engine"
)

func TestOnlyWhatAModelReadsIsFound(t *testing.T) {
	const (
		pasted  = "data:image/png;base64,QUJD is what the build wrote"
		address = "https://example.com/tabby.png"
	)
	user := func(content string) string { return `{"messages":[{"role":"user","content":` + content + `}]}` }
	for _, c := range []struct {
		name, body, text string
		want             bool
	}{
		{"text that starts with a data URL", user(`"` + pasted + `"`), "the build wrote", true},
		{"a result that does", `{"input":[{"type":"function_call_output","output":"` + pasted + `"}]}`, "QUJD", true},
		{"an image's bytes", user(`[{"type":"image_url","image_url":{"url":"data:image/png;base64,QUJD"}}]`), "QUJD", false},
		{"a file's bytes", user(`[{"type":"file","file":{"file_data":"QUJD"}}]`), "QUJD", false},
		{"an image's address in Chat", user(`[{"type":"image_url","image_url":{"url":"` + address + `"}}]`), "tabby", false},
		{"in Responses", user(`[{"type":"input_image","image_url":"` + address + `"}]`), "tabby", false},
		{"in Messages", user(`[{"type":"image","source":{"type":"url","url":"` + address + `"}}]`), "tabby", false},
		{"a search result's address", user(`[{"type":"web_search_result","url":"` + address + `"}]`), "tabby", true},
		{"a tool's grammar", `{"tools":[{"type":"custom","name":"patch","format":{"type":"grammar","definition":"start: hunk+"}}]}`, "start: hunk+", true},
		{"a final sigma in capitals", user(`"η οδος"`), "ΟΔΟΣ", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			q, err := NewQuery(c.text)
			if err != nil {
				t.Fatal(err)
			}
			if places := q.placesIn(engine.JSON(c.body)); (len(places) > 0) != c.want {
				t.Errorf("%q is in %v, want found = %t", c.text, places, c.want)
			}
		})
	}
}
