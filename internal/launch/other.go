package launch

import (
	"cmp"
	"strings"
)

// prepareOther sets the variables that OpenAI's and Anthropic's SDKs read, and those built on them.
func prepareOther(p *Plan) (pointer, error) {
	env := p.Env.Get
	p.Providers["openai"] = Provider{URL: cmp.Or(env("OPENAI_BASE_URL"), env("OPENAI_API_BASE"), openAIURL)}
	// Some SDKs add /v1 to this variable and some do not. The gateway never doubles it.
	p.Providers["anthropic"] = Provider{URL: cmp.Or(env("ANTHROPIC_BASE_URL"), env("ANTHROPIC_API_URL"), anthropicURL+"/v1")}
	return func(base func(string) string) error {
		openAI := base("openai")
		if strings.HasSuffix(strings.TrimRight(p.Providers["openai"].URL, "/"), "/v1") {
			openAI += "/v1"
		}
		p.setenv("OPENAI_BASE_URL", openAI)
		p.setenv("OPENAI_API_BASE", openAI)
		p.setenv("ANTHROPIC_BASE_URL", base("anthropic"))
		p.setenv("ANTHROPIC_API_URL", base("anthropic"))
		p.supplyKey("OPENAI_API_KEY")
		p.supplyKey("ANTHROPIC_API_KEY")
		return nil
	}, nil
}
