package gateway

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

const codeForbidden = "forbidden"

// caller is who a guarded request comes from.
type caller struct {
	admin bool
	// tenant is the one that the request acts in.
	tenant string
}

type callerKey struct{}

func callerOf(r *http.Request) *caller { return r.Context().Value(callerKey{}).(*caller) }

// guarded keeps out other origins' pages and callers that it does not know, and then bounds the rest.
func (g *Gateway) guarded(h handler) handler {
	origins, h := http.NewCrossOriginProtection(), g.bounded(h)
	return func(w http.ResponseWriter, r *http.Request) error {
		// The check lets every GET through, and ours read conversations.
		asPost := *r
		asPost.Method = http.MethodPost
		token, known := g.authenticate(r)
		switch {
		case origins.Check(&asPost) != nil:
			return refuse(http.StatusForbidden, "cross_origin", "Origin", "a web page on another origin may not call this gateway")
		case !g.NeedsToken() && !isLocalName(r.Host):
			return refuse(http.StatusForbidden, "unknown_host", "Host",
				"without a token the gateway answers only to localhost and IP addresses, not to %q: set PIPELINE_TOKEN", r.Host)
		case !known:
			w.Header().Set("WWW-Authenticate", "Bearer")
			if !g.NeedsToken() {
				return notOwner(r)
			}
			return unknownToken()
		}
		tenant, err := token.tenantFor(r)
		if err != nil {
			return err
		}
		return h(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, &caller{admin: token.admin, tenant: tenant})))
	}
}

func unknownToken() error {
	return refuse(http.StatusUnauthorized, "invalid_api_key", "Authorization",
		"send the gateway's token as the API key, in the header Authorization: Bearer <token> or X-Api-Key, or beside your own key in X-Gateway-Token")
}

// adminOnly goes inside [Gateway.guarded].
func adminOnly(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if !callerOf(r).admin {
			return refuse(http.StatusForbidden, codeForbidden, "Authorization", "this route needs a token with the admin scope")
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
