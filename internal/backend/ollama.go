package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Ollama's own API is beside its /v1. It chooses a model's window when it loads the model, and
// cuts a longer prompt without an error. So the window has to be known before the first prompt.
const (
	ollamaLoadedPath = "api/ps"
	ollamaLoadPath   = "api/generate"
	// loadTimeout bounds the wait for a model to load, which its first prompt would have had too.
	loadTimeout = 2 * time.Minute
)

var errNotLoaded = errors.New("the model could not be loaded")

// asOllama returns a client of the server's own API with its list of loaded models, or nil if it is not Ollama.
func (c *Client) asOllama(ctx context.Context) (*Client, engine.JSON) {
	ollama, isBeside := c.atRoot()
	if !isBeside || providerAt(c.base) != (Provider{}) {
		return nil, ""
	}
	loaded, err := ollama.get(ctx, ollamaLoadedPath)
	if err != nil || !loaded.Get("models").IsArray() || loaded.Get("data") != "" {
		return nil, ""
	}
	return ollama, loaded
}

// askOllama loads a model with an empty prompt, and reads its window. It does so for a model that is
// loaded too: another client may have chosen that window, and a prompt would load the model again.
func (c *Client) askOllama(ctx context.Context, name string, loaded engine.JSON) (told, error) {
	loading, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	_, err := c.fetch(loading, ollamaLoadPath, []byte(`{"model":`+engine.JSONString(name)+`,"stream":false}`))
	if err == nil {
		quick, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		loaded, err = c.get(quick, ollamaLoadedPath)
	}
	for model := range loaded.Get("models").Elements() {
		if listed := cmp.Or(model.Get("name"), model.Get("model")); ollamaName(wire.TextOf(listed)) == ollamaName(name) {
			return told{window: firstTokens(model.Get("context_length"))}, nil
		}
	}
	if err != nil {
		return told{}, fmt.Errorf("%w: %w", errNotLoaded, err)
	}
	return told{}, errNotLoaded // it runs elsewhere, or another model has taken its place already
}

// ollamaName leaves out the parts of a model's name that have defaults.
func ollamaName(name string) string {
	name = strings.TrimPrefix(strings.ToLower(name), "registry.ollama.ai/")
	return strings.TrimSuffix(strings.TrimPrefix(name, "library/"), ":latest")
}
