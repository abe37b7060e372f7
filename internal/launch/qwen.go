package launch

import (
	"cmp"
	"path/filepath"
	"slices"
)

// qwenAuthTypes are the ways of signing in with which qwen-code speaks an API of the gateway's.
var qwenAuthTypes = []string{"openai", "openai-responses", "anthropic", "qwen-oauth"}

func prepareQwen(p *Plan) (pointer, error) {
	config := settings{}
	config.merge(readJSON(filepath.Join(cmp.Or(p.resolve(p.Env.Get("QWEN_HOME")), p.home(".qwen")), "settings.json")))
	config.merge(readJSON(filepath.Join(p.Dir, ".qwen", "settings.json")))
	authType := cmp.Or(p.option("--auth-type").value, config.object("security", "auth").text("selectedType"))
	spoken := slices.Contains(qwenAuthTypes, authType)
	if authType != "" && !spoken && p.Upstream == nil {
		p.note("qwen's provider %s does not go through the gateway", authType)
	}
	p.Providers[anyProvider] = Provider{}
	return func(base func(string) string) error {
		if _, err := p.redirect("qwen-code", base(anyProvider), nil); err != nil || p.Upstream == nil {
			return err
		}
		p.supplyKey("OPENAI_API_KEY")
		p.setenv("OPENAI_BASE_URL", base(anyProvider)+"/v1")
		if p.Upstream.Model != "" {
			p.setOption(p.Upstream.Model, "--model", "-m")
		}
		if p.Upstream.Model != "" || !spoken {
			p.setOption("openai", "--auth-type")
		}
		return nil
	}, nil
}
