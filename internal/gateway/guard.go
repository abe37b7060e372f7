package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// guarded keeps out other origins' pages, and callers without the token.
func (g *Gateway) guarded(h handler) handler {
	origins := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) error {
		// The check lets every GET through, and ours read conversations.
		asPost := *r
		asPost.Method = http.MethodPost
		switch {
		case origins.Check(&asPost) != nil:
			return refuse(http.StatusForbidden, "cross_origin", "Origin", "a web page on another origin may not call this gateway")
		case g.Token == "" && !isLocalName(r.Host):
			return refuse(http.StatusForbidden, "unknown_host", "Host",
				"without a token the gateway answers only to localhost and IP addresses, not to %q: set PIPELINE_TOKEN", r.Host)
		case g.Token != "" && !hasToken(r, g.Token):
			w.Header().Set("WWW-Authenticate", "Bearer")
			return refuse(http.StatusUnauthorized, "invalid_api_key", "Authorization",
				"send the gateway's token as the API key, in the header Authorization: Bearer <token>")
		}
		return h(w, r)
	}
}

// isLocalName refuses a name that a page could point at this machine through its
// own DNS, which would make it the same origin.
func isLocalName(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	_, err = netip.ParseAddr(host)
	return err == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

func hasToken(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	a, b := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
