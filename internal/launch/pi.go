package launch

import (
	"cmp"
	"path/filepath"
	"slices"
)

// piAPIs are pi's names for the APIs.
var piAPIs = map[string]string{"openai": "openai-completions", "anthropic": "anthropic-messages", "responses": "openai-responses"}

// piSubcommands call no model, and must stay the first argument.
var piSubcommands = []string{"install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"}

func preparePi(p *Plan) (pointer, error) {
	p.Providers[anyProvider] = Provider{}
	return func(base func(string) string) error {
		if p.hasSubcommand(piSubcommands...) {
			return nil
		}
		provider := piProvider(p.Upstream, base(anyProvider))
		script, err := p.redirect("pi-coding-agent", base(anyProvider), provider)
		if err != nil {
			return err
		}
		p.Args = slices.Insert(p.Args, p.own, "--extension", script)
		switch {
		case provider != nil:
			p.setOption(p.Upstream.Model, "--model")
			p.setOption(ownProvider, "--provider")
		case !piHasProvider(p):
			p.supplyKey("OPENAI_API_KEY")
		}
		return nil
	}, nil
}

// piProvider describes an upstream's model to pi. It returns nil if none is named.
func piProvider(u *Upstream, base string) settings {
	if u == nil || u.Model == "" {
		return nil
	}
	model := settings{
		"id": u.Model, "name": u.Model, "input": []string{"text", "image"}, "contextWindow": u.Window, "maxTokens": replyTokens(u.Window),
		"cost": settings{"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
	}
	return settings{"baseUrl": base, "apiKey": placeholderKey, "api": piAPIs[u.API], "models": []settings{model}}
}

// piHasProvider reports whether pi can choose a model without being given a key.
func piHasProvider(p *Plan) bool {
	folder := cmp.Or(p.resolve(p.Env.Get("PI_CODING_AGENT_DIR")), p.home(".pi", "agent"))
	return len(readJSON(filepath.Join(folder, "auth.json"))) > 0 || len(readJSON(filepath.Join(folder, "models.json")).object("providers")) > 0 ||
		p.Env.Get("ANTHROPIC_API_KEY") != ""
}
