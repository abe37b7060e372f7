package backend

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// Caller is what a backend may be told of the request that it serves. It lives in memory only.
type Caller struct {
	API wire.API
	// Model is the request's. No other backend than that model's gets anything of the caller's.
	Model string
	// Header has none of the gateway's own tokens.
	Header http.Header
	Query  string
	// Answered, if set, is given the headers of the backend's response that a client may have.
	Answered func(http.Header)
}

// protocolHeaders begin the names of the headers with which a client chooses a version of its
// API. Others may be a proxy's secrets, or choose an account that the operator's key can reach.
var protocolHeaders = []string{
	"Anthropic-Beta", "Anthropic-Version", "Openai-Beta", "X-Claude-Code-", "X-App", "X-Codex-", "X-Openai-",
	"User-Agent", "Originator", "Session-Id", "Thread-Id", "X-Client-Request-Id",
}

// ownHeaders begin the names of those that are about the way to the gateway, or meant for it.
var ownHeaders = []string{
	"Accept", "Connection", "Content-", "Cookie", "Expect", "Forwarded", "Host", "Keep-Alive", "Origin", "Proxy-", "Referer", "Sec-", "Te",
	"Trailer", "Transfer-Encoding", "Upgrade", "Via", "X-Forwarded-", "X-Real-Ip", "Traceparent", "Tracestate", "Baggage",
	"Idempotency-Key", "X-Heartbeat", "X-Openclaw-", "X-Session-Key", "X-Session-History", "X-Tenant",
}

// isAmong takes a name that ends in a hyphen for a prefix.
func isAmong(name string, names []string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return name == n || strings.HasSuffix(n, "-") && strings.HasPrefix(name, n) })
}

// key returns the caller's API key or token.
func (c *Caller) key() string {
	_, token, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	return strings.TrimSpace(cmp.Or(c.Header.Get("X-Api-Key"), token, c.Header.Get("Api-Key")))
}

// as returns the client for one caller's calls.
func (c *Client) as(caller *Caller) *Client {
	copied := *c
	copied.caller = caller
	return &copied
}

// sign adds the credentials and the API's own headers to a request.
func (c *Client) sign(req *http.Request) {
	key, caller := c.key, c.caller
	sameAPI := caller != nil && caller.API == c.dialect.api
	if c.clientKey && caller != nil && !sameAPI {
		key = caller.key()
	}
	c.dialect.sign(req.Header, key)
	if user := c.base.User; user != nil && key == "" {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	// Chat has no versions to choose among.
	if !sameAPI || !c.clientKey && c.api == APIOpenAI {
		return
	}
	for name, values := range caller.Header {
		// A client that brings its own key is talking to its own provider, which may want any header.
		if isAmong(name, protocolHeaders) && !credentialName.MatchString(name) || c.clientKey && !isAmong(name, ownHeaders) {
			req.Header[name] = values
		}
	}
	query := req.URL.Query()
	for parameter := range strings.SplitSeq(caller.Query, "&") {
		escaped, _, _ := strings.Cut(parameter, "=")
		name, err := url.QueryUnescape(escaped)
		// Where both have a parameter, the operator's stands.
		if err == nil && name != "" && !query.Has(name) && (c.clientKey || !credentialName.MatchString(name)) {
			req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+parameter, "&")
		}
	}
}

var credentialName = regexp.MustCompile(`(?i)auth|key|token|secret|password|signature|^sig$`)

// redact hides the operator's credentials and the caller's, which providers echo in their errors.
func (c *Client) redact(text string) string {
	text = c.secrets.redact(text)
	if c.caller == nil || text == "" {
		return text
	}
	var values []string
	for _, named := range []map[string][]string{c.caller.Header, (&url.URL{RawQuery: c.caller.Query}).Query()} {
		for name, given := range named {
			for i := 0; i < len(given) && credentialName.MatchString(name); i++ {
				values = append(values, given[i][strings.LastIndexByte(given[i], ' ')+1:]) // without its scheme
			}
		}
	}
	// A client's made-up key, such as "none", must not spoil an error that it never reached.
	return newSecrets(slices.DeleteFunc(values, func(value string) bool { return len(value) < minSecretBytes })...).redact(text)
}
