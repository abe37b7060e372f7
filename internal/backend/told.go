package backend

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	// askTimeout bounds the questions that a server can answer from memory.
	askTimeout = 3 * time.Second
	// minToldTokens and maxToldTokens bound a figure that is believed. Others are placeholders.
	minToldTokens = 256
	maxToldTokens = 1 << 30
)

// told is what a server says of a model's limits. Zero means nothing.
type told struct{ window, maxOutput int }

// askLimits asks the server about one model. A server that has no way to tell is no error.
func (c *Client) askLimits(ctx context.Context, name string) (told, error) {
	quick, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	models, listErr := c.allPages(quick)
	model := findModel(models, name)
	if model == "" && listErr == nil && c.api == APIAnthropic { // an alias is not listed
		model, listErr = c.Model(quick, name)
	}
	limits := limitsIn(model)
	if model.Get("meta").Get("n_ctx") != "" {
		c.askAboutSlots(quick, limits.window)
	}
	if limits.window > 0 {
		return limits, nil
	}
	if ollama, loaded := c.asOllama(quick); ollama != nil {
		return ollama.askOllama(ctx, name, loaded)
	}
	if lacksRoute(listErr) {
		listErr = nil
	}
	return limits, cmp.Or(listErr, quick.Err())
}

// lacksRoute reports whether an error will be the same the next time.
func lacksRoute(err error) bool {
	failure, failed := errors.AsType[*wire.Failure](err)
	return errors.Is(err, errNoList) || failed && (blamesClient(failure.Status) && !failure.Cause.Passing() || failure.Status == http.StatusNotImplemented)
}

// findModel returns the entry of a list that a request for that name would get.
func findModel(models []engine.JSON, name string) engine.JSON {
	for _, model := range models {
		isAlias := slices.Contains(slices.Collect(model.Get("aliases").Elements()), engine.JSONString(name))
		if wire.TextOf(model.Get("id")) == name || isAlias {
			return model
		}
	}
	// OpenRouter takes a suffix such as :nitro after any model's name.
	if stem, _, hasSuffix := strings.Cut(name, ":"); hasSuffix {
		if model := findModel(models, stem); model.Get("top_provider") != "" {
			return model
		}
	}
	// llama.cpp serves its one model under every name.
	if len(models) == 1 && models[0].Get("meta").Get("n_ctx") != "" {
		return models[0]
	}
	return ""
}

// limitsIn reads an entry of a list of models. It passes over the size that a model was
// trained for, such as llama.cpp's n_ctx_train, since its server may run with far less.
func limitsIn(model engine.JSON) told {
	limits := told{
		window: firstTokens(
			model.Get("meta").Get("n_ctx"),  // llama.cpp
			model.Get("max_model_len"),      // vLLM
			model.Get("max_input_tokens"),   // Anthropic
			model.Get("context_length"),     // OpenRouter
			model.Get("context_window"),     // Groq
			model.Get("max_context_length"), // Mistral
		),
		maxOutput: firstTokens(model.Get("top_provider").Get("max_completion_tokens"), model.Get("max_completion_tokens"), model.Get("max_output_tokens")),
	}
	if model.Get("max_input_tokens") != "" { // elsewhere max_tokens may be the window
		limits.maxOutput = cmp.Or(limits.maxOutput, firstTokens(model.Get("max_tokens")))
	}
	return limits
}

// firstTokens returns the first value that can be a limit, or 0.
func firstTokens(values ...engine.JSON) int {
	for _, value := range values {
		if n, err := strconv.ParseFloat(string(value), 64); err == nil && minToldTokens <= n && n <= maxToldTokens {
			return int(n)
		}
	}
	return 0
}

// asksForLongContext reports whether calls have Anthropic's beta for a larger window than it lists.
func (c *Client) asksForLongContext() bool {
	const header = "Anthropic-Beta"
	betas := c.headers[header]
	if c.caller != nil && c.caller.API == c.dialect.api {
		betas = slices.Concat(betas, c.caller.Header[header])
	}
	return c.api == APIAnthropic && slices.ContainsFunc(betas, func(list string) bool { return strings.Contains(list, "context-1m") })
}
