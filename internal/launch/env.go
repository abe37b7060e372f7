package launch

import (
	"cmp"
	"net/url"
	"runtime"
	"slices"
	"strings"
)

var homeVariable = cmp.Or(map[string]string{"windows": "USERPROFILE"}[runtime.GOOS], "HOME")

// Env is an environment, as [os.Environ] gives it.
type Env []string

func defines(entry, name string) bool {
	given, _, _ := strings.Cut(entry, "=")
	return given == name || runtime.GOOS == "windows" && strings.EqualFold(given, name)
}

// Get returns a variable's value, which is empty if it is not set.
func (e Env) Get(name string) string {
	for _, entry := range slices.Backward(e) {
		if defines(entry, name) {
			_, value, _ := strings.Cut(entry, "=")
			return value
		}
	}
	return ""
}

func (p *Plan) setenv(name, value string) {
	p.Env = slices.DeleteFunc(p.Env, func(entry string) bool { return defines(entry, name) })
	p.Env = append(p.Env, name+"="+value)
}

// supplyKey sets a key that an upstream makes needless, if the user has none.
func (p *Plan) supplyKey(name string) {
	if p.Upstream != nil && !p.Upstream.ClientKey && p.Env.Get(name) == "" {
		p.setenv(name, placeholderKey)
	}
}

// bypassProxy keeps requests for the gateway from a proxy, which would take its address for its own.
func (p *Plan) bypassProxy(gatewayURL string) {
	isSet := func(name string) bool { return p.Env.Get(name)+p.Env.Get(strings.ToLower(name)) != "" }
	u, err := url.Parse(gatewayURL)
	if err != nil || !slices.ContainsFunc([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}, isSet) {
		return
	}
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		hosts := cmp.Or(p.Env.Get(name), p.Env.Get("NO_PROXY"), p.Env.Get("no_proxy"))
		if hosts != "*" && !slices.Contains(strings.Split(hosts, ","), u.Hostname()) {
			hosts = strings.TrimPrefix(hosts+","+u.Hostname(), ",")
		}
		p.setenv(name, hosts)
	}
}
