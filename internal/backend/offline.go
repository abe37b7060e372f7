package backend

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

const (
	offlineModels = `{"object":"list","data":[{"id":"offline","object":"model","created":0,"owned_by":"turnpipe"}]}`
	maxQuoteBytes = 120
)

// offlineModel answers in memory, so that the gateway can be tried with no
// model behind it. As a transport, it exercises the same code as a real one.
type offlineModel struct{}

func (offlineModel) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	if req.Method == http.MethodGet {
		return offlineResponse(http.StatusOK, "application/json", offlineModels), nil
	}
	body, err := io.ReadAll(req.Body) // already in memory
	if err != nil {
		return nil, err
	}
	request := gjson.ParseBytes(body)
	messages := request.Get("messages")
	if !json.Valid(body) || !messages.IsArray() || !messages.Get("0").Exists() {
		const refusal = `{"error":{"message":"the request must be a JSON object with at least one message",` +
			`"type":"invalid_request_error","param":"messages","code":null}}`
		return offlineResponse(http.StatusBadRequest, "application/json", refusal), nil
	}

	completion := fmt.Sprintf(`{"id":"chatcmpl-%s","object":"chat.completion","created":%d,"model":%s,`+
		`"choices":[{"index":0,"message":{"role":"assistant","content":%s},"finish_reason":"stop"}]}`,
		rand.Text(), time.Now().Unix(), engine.JSONString(cmp.Or(request.Get("model").Str, "offline")), engine.JSONString(offlineReply(messages)))
	if !request.Get("stream").Bool() {
		return offlineResponse(http.StatusOK, "application/json", completion), nil
	}
	var stream strings.Builder
	for _, event := range chat.API.Stream(&wire.Request{}, engine.JSON(completion)) {
		fmt.Fprintf(&stream, "data: %s\n\n", event.Data)
	}
	return offlineResponse(http.StatusOK, "text/event-stream", stream.String()), nil
}

func offlineResponse(status int, contentType, body string) *http.Response {
	return &http.Response{
		StatusCode: status,
		Header:     http.Header{"Content-Type": {contentType}},
		Body:       io.NopCloser(strings.NewReader(body)),
	}
}

func offlineReply(messages gjson.Result) string {
	var count int
	var latestUser gjson.Result
	for _, message := range messages.ForEach {
		count++
		if message.Get("role").Str == "user" {
			latestUser = message
		}
	}
	said := messageText(latestUser)
	if first := messages.Get("0"); first.Get("role").Str == "system" && strings.HasPrefix(messageText(first), summaryInstruction) {
		return digest(said)
	}

	sent := fmt.Sprintf("%d messages", count)
	if count == 1 {
		sent = "1 message"
	}
	if said = excerpt(said, maxQuoteBytes); said != "" {
		sent += `, and you last said "` + said + `"`
	}
	return "This is Turnpipe's built-in offline model. I was sent " + sent +
		". Start the gateway with --upstream to put a real model behind it."
}

// messageText returns a message's content, whether a string or text parts.
func messageText(message gjson.Result) string {
	content := message.Get("content")
	if !content.IsArray() {
		return content.Str
	}
	var texts []string
	for _, part := range content.ForEach {
		if text := part.Get("text").Str; text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}
