package backend

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Provider is how a well-known host is best spoken to. The zero value is for any other.
type Provider struct {
	API     API
	Profile string
	// AlsoResponses is as in [Config].
	AlsoResponses bool
}

var (
	openAI    = Provider{API: APIOpenAI, Profile: "openai", AlsoResponses: true}
	providers = map[string]Provider{
		"api.openai.com":                    openAI,
		"eu.api.openai.com":                 openAI,
		"us.api.openai.com":                 openAI,
		"api.anthropic.com":                 {API: APIAnthropic},
		"openrouter.ai":                     {API: APIOpenAI},
		"api.mistral.ai":                    {API: APIOpenAI, Profile: "mistral"},
		"api.deepseek.com":                  {API: APIOpenAI, Profile: "deepseek"},
		"generativelanguage.googleapis.com": {API: APIOpenAI, Profile: "gemini"},
	}
)

// ProviderAt looks a base URL up by its host.
func ProviderAt(baseURL string) Provider {
	base, err := parseBaseURL(baseURL)
	if err != nil {
		return Provider{}
	}
	return providerAt(base)
}

func providerAt(base *url.URL) Provider {
	provider, known := providers[strings.TrimSuffix(strings.ToLower(base.Hostname()), ".")]
	if known && slices.Contains(strings.Split(base.Path, "/"), "anthropic") { // where some have the Messages API too
		return Provider{API: APIAnthropic}
	}
	return provider
}

var responsesRenderer = wire.LatestRenderer(string(APIResponses))

var (
	// needsResponses matches OpenAI's models that chat does not serve, or not with both tools and reasoning.
	needsResponses = regexp.MustCompile(`^(ft:)?gpt-(5\.([4-9]|\d\d)|[6-9])|codex|-pro\b|deep-research`)
	needsChat      = regexp.MustCompile(`-(audio|search)\b`)
)

// chooseAPI addresses the Responses API of a server that has both of OpenAI's, if the model
// needs that or the client speaks it. Other calls stay in chat, which has more options.
func (r *Router) chooseAPI(model string, target turn.Target) turn.Target {
	client, overHTTP := cmp.Or(r.Named[target.Backend], Backend(r.Upstream)).(*Client)
	if !overHTTP || !client.alsoResponses {
		return target
	}
	name := cmp.Or(target.Name, model)
	isSpoken := r.caller != nil && r.caller.API == dialects[APIResponses].api
	if (isSpoken || needsResponses.MatchString(name)) && !needsChat.MatchString(name) {
		target.Renderer, target.NoThreads = responsesRenderer, true // its chat stores nothing either
	}
	return target
}

// forResponses returns the client of the server's Responses API if it has one beside chat, and otherwise c.
func (c *Client) forResponses() *Client {
	if !c.alsoResponses {
		return c
	}
	copied := *c
	copied.api, copied.dialect = APIResponses, dialects[APIResponses]
	return &copied
}
