package launch

import (
	"cmp"
	"strings"
)

// prepareOther sets the variables that OpenAI's and Anthropic's SDKs read, and those built on them.
func prepareOther(p *Plan) (pointer, error) {
	var files []dotenv
	if p.Upstream == nil {
		files = p.readDotenvs()
	}
	openAI, err := p.baseURL(files, "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE")
	if err != nil {
		return nil, err
	}
	anthropic, err := p.baseURL(files, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL")
	if err != nil {
		return nil, err
	}
	p.Providers["openai"] = Provider{URL: cmp.Or(openAI, openAIURL)}
	// Some SDKs add /v1 to this variable and some do not. The gateway never doubles it.
	p.Providers["anthropic"] = Provider{URL: cmp.Or(anthropic, anthropicURL+"/v1")}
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
