package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/turnpipe/turnpipe/engine"
)

const (
	// A reasoning model can think for minutes before its first byte.
	defaultIdleTimeout = 10 * time.Minute
	connectTimeout     = 15 * time.Second
	// Enough that 1,000 streams ending together all keep their connections.
	maxIdleConns   = 1024
	maxHeaderBytes = 1 << 20

	chatPath   = "chat/completions"
	modelsPath = "models"
)

// Config says which API to call.
type Config struct {
	API API
	// BaseURL is what precedes /chat/completions. Its query, if any, is sent
	// with every request. Empty selects the built-in offline model.
	BaseURL string
	// Key is sent as a bearer token, and to BaseURL only.
	Key string
	// ClientKey sends each client's own credentials in its place.
	ClientKey bool
	// Headers go with every request, to BaseURL only.
	Headers http.Header
	// AlsoResponses says that a server of [APIOpenAI] has the Responses API too, as OpenAI does.
	AlsoResponses bool
	// IdleTimeout is the longest silence accepted from the upstream, before
	// its headers or within its body. Zero means ten minutes.
	IdleTimeout time.Duration
}

// Client calls one upstream. It is safe for concurrent use.
type Client struct {
	api       API
	dialect   dialect
	base      *url.URL
	name      string
	key       string
	clientKey bool
	headers   headers
	// alsoResponses is as in [Config].
	alsoResponses bool
	queue         *queue
	// caller is set in a copy that serves one request.
	caller      *Caller
	secrets     secrets
	idleTimeout time.Duration
	// dropsConnections is set once the server has shown itself to be one that [closesUnannounced].
	dropsConnections *atomic.Bool
	// A bare transport follows no redirects, so the key goes nowhere else.
	transport http.RoundTripper
}

// New checks cfg and returns a client. It makes no connection.
func New(cfg Config) (*Client, error) {
	if cfg.IdleTimeout < 0 {
		return nil, fmt.Errorf("upstream idle timeout %s is negative", cfg.IdleTimeout)
	}
	dialect, known := dialects[cmp.Or(cfg.API, APIOpenAI)]
	if !known {
		return nil, fmt.Errorf("there is no API called %q", cfg.API)
	}
	c := &Client{api: cmp.Or(cfg.API, APIOpenAI), dialect: dialect, idleTimeout: cmp.Or(cfg.IdleTimeout, defaultIdleTimeout)}
	c.queue, c.dropsConnections = newQueue(), new(atomic.Bool)
	if cfg.BaseURL == "" {
		c.base = &url.URL{Scheme: "offline", Path: "/"}
		c.name = "built-in offline model"
		c.transport = offlineModel{}
		return c, nil
	}

	base, err := parseBaseURL(cfg.BaseURL)
	if err != nil {
		return nil, err
	}
	// A key read from a file usually ends in a newline.
	c.key = strings.TrimSpace(cfg.Key)
	if strings.ContainsFunc(c.key, unicode.IsControl) {
		return nil, errors.New("upstream key contains a line break or another control character")
	}
	if cfg.ClientKey && c.key != "" {
		return nil, errors.New("a backend that takes its clients' keys (client-key) has none of its own")
	}
	if c.headers, err = newHeaders(cfg.Headers); err != nil {
		return nil, err
	}
	password, _ := base.User.Password()
	c.base, c.clientKey = base, cfg.ClientKey
	c.name = publicURL(base)
	c.alsoResponses = cfg.AlsoResponses
	c.secrets = newSecrets(append(c.headers.secretValues(), c.key, password)...)
	c.transport = newTransport()
	return c, nil
}

func (c *Client) isOffline() bool {
	_, offline := c.transport.(offlineModel)
	return offline
}

// Name identifies the upstream in logs and errors. It holds no credentials.
func (c *Client) Name() string { return c.name }

// API implements [Backend].
func (c *Client) API() API { return c.api }

// Capabilities lists what the host can do for an engine with this backend. Only the
// Responses API keeps a thread of its own.
func (c *Client) Capabilities() []engine.Capability {
	can := []engine.Capability{
		engine.CanBootstrap, engine.CanAssemble, engine.CanAfterTurn, engine.CanMaintain, engine.CanCompact, engine.CanComplete,
	}
	if c.api == APIResponses {
		can = append(can, engine.CanProjectThread)
	}
	return can
}

// Close releases idle connections. Calls in flight are not affected.
func (c *Client) Close() {
	if t, ok := c.transport.(*http.Transport); ok {
		t.CloseIdleConnections()
	}
}

// parseBaseURL never quotes raw in an error, since it may hold a password.
func parseBaseURL(raw string) (*url.URL, error) {
	const example = "such as http://127.0.0.1:11434/v1"
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("upstream must be a valid http:// or https:// URL, " + example)
	case u.Hostname() == "":
		return nil, errors.New("upstream URL needs a host, " + example)
	case strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/"+chatPath):
		return nil, fmt.Errorf("upstream URL %s must stop before /%s, %s", publicURL(u), chatPath, example)
	}
	u.Path = cmp.Or(u.Path, "/")
	return u, nil
}

func publicURL(u *url.URL) string {
	public := url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")}
	return public.String()
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           maxIdleConns,
		MaxIdleConnsPerHost:    maxIdleConns,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// Probe reports whether a connection to the upstream, or its proxy, can be made.
// It sends nothing.
func (c *Client) Probe(ctx context.Context) error {
	t, remote := c.transport.(*http.Transport)
	if !remote {
		return nil
	}
	target, err := t.Proxy(&http.Request{URL: c.base})
	if err != nil {
		return err
	}
	target = cmp.Or(target, c.base)
	conn, err := t.DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), target.Scheme)))
	if err != nil {
		return fmt.Errorf("cannot reach the upstream %s: %w", c.name, err)
	}
	return conn.Close()
}
