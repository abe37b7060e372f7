package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"iter"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxTenantBytes = 128

// Token is a bearer token, and what it allows.
type Token struct {
	Secret string
	// Admin allows every route, in every tenant.
	Admin bool
	// Tenant owns the sessions that its requests name.
	Tenant string
}

// grant keeps a digest, so that a comparison does not show the token's length.
type grant struct {
	digest [sha256.Size]byte
	admin  bool
	tenant string
}

// SetTokens replaces the tokens. A gateway that has had any stays closed when the last is taken away.
func (g *Gateway) SetTokens(tokens []Token) {
	if len(tokens) == 0 && g.grants.Load() == nil {
		return
	}
	grants := make([]grant, len(tokens))
	for i, t := range tokens {
		grants[i] = grant{sha256.Sum256([]byte(t.Secret)), t.Admin, t.Tenant}
	}
	g.grants.Store(&grants)
}

// NeedsToken reports whether tokens have been configured, so that the gateway's own user needs one too.
func (g *Gateway) NeedsToken() bool { return g.grants.Load() != nil }

// tokenHeader is for a client whose usual headers hold its own key for the model.
const tokenHeader = "X-Gateway-Token"

// offeredTokens yields each header that may hold a token, with what it holds.
func offeredTokens(r *http.Request) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			bearer = ""
		}
		_ = yield(tokenHeader, r.Header.Get(tokenHeader)) && yield("Authorization", bearer) && yield("X-Api-Key", r.Header.Get("X-Api-Key"))
	}
}

// authenticate takes the first token that it knows. Where there are none, the user who runs the gateway is an admin.
func (g *Gateway) authenticate(r *http.Request) (found grant, known bool) {
	if call := runCallOf(r); call != nil {
		return grant{tenant: call.tenant}, true
	}
	if !g.NeedsToken() {
		return grant{admin: true}, isFromOwner(r)
	}
	for _, token := range offeredTokens(r) {
		if found, known = g.grantOf(token); known {
			break
		}
	}
	return found, known
}

// grantOf takes as long whichever token matches.
func (g *Gateway) grantOf(token string) (found grant, known bool) {
	grants := g.grants.Load()
	if grants == nil || token == "" {
		return found, false
	}
	digest := sha256.Sum256([]byte(strings.TrimSpace(token)))
	for _, candidate := range *grants {
		if subtle.ConstantTimeCompare(digest[:], candidate.digest[:]) == 1 {
			found, known = candidate, true
		}
	}
	return found, known
}

// tenantFor returns the tenant that a request acts in.
func (t grant) tenantFor(r *http.Request) (string, error) {
	switch named := r.Header.Values("X-Tenant"); {
	case len(named) == 0:
		return t.tenant, nil
	case len(named) > 1:
		return "", invalid("X-Tenant", "X-Tenant must be given once")
	case !t.admin && named[0] != t.tenant:
		return "", refuse(http.StatusForbidden, codeForbidden, "X-Tenant", "only an admin token may name another tenant in X-Tenant")
	default:
		if err := CheckTenant(named[0]); err != nil {
			return "", invalid("X-Tenant", "X-Tenant: %v", err)
		}
		return named[0], nil
	}
}

// CheckTenant accepts the names that a header can carry. Its error does not quote the name.
func CheckTenant(name string) error {
	if len(name) > maxTenantBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name) {
		return errors.New("a tenant's name is at most 128 bytes of UTF-8, with no control characters and no spaces around it")
	}
	return nil
}
