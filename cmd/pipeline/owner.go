package main

import (
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/turnpipe/turnpipe/internal/owner"
)

// ownerTransport gives a request with no token the one in a data folder, if it is for that folder's gateway.
type ownerTransport struct {
	data string
	base *http.Transport
}

func (t ownerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	token := owner.Find(t.data, owner.HTTP, req.URL.Host)
	if token == nil || req.Header.Get("Authorization") != "" {
		return t.base.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+token.Secret)
	// A connection from before the token was read could lead to whoever had the port then.
	fresh := &http.Transport{TLSClientConfig: t.base.TLSClientConfig, DisableKeepAlives: true}
	fresh.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return t.base.DialContext(ctx, network, token.Address.String())
	}
	return fresh.RoundTrip(req)
}

// neededToken returns the token without which a browser or curl cannot reach the data folder's gateway, if there is one.
func neededToken(data, gatewayURL string) string {
	u, err := url.Parse(gatewayURL)
	if err != nil {
		return ""
	}
	if token := owner.Find(data, owner.HTTP, u.Host); token != nil && token.Needed {
		return token.Secret
	}
	return ""
}

// inspectorLink returns a link to a view of the inspector, such as "/" or "/#session=a". A
// token goes into the fragment, which a browser does not send.
func inspectorLink(data, gatewayURL, view string) string {
	link, token := gatewayURL+view, neededToken(data, gatewayURL)
	switch {
	case token == "":
		return link
	case view == "/":
		return link + "#token=" + token
	}
	return link + "&token=" + token
}
