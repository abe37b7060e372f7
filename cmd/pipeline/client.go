package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

const (
	defaultServer = "127.0.0.1:8787"
	maxErrorBytes = 64 << 10
)

// client reaches a gateway for the verbs other than serve.
type client struct {
	server, ca, tenant string
	// token, if set, is used in place of PIPELINE_TOKEN.
	token string
	// data is the folder in which to look for the owner's token, if not the usual one.
	data   string
	asJSON bool
	// header is added to each request.
	header http.Header
	// http is made at the first request, when the flags have been read.
	http func() (*http.Client, error)
}

// newClient adds the flags that every such verb has.
func newClient(cmd *cobra.Command) *client {
	c := &client{}
	c.http = sync.OnceValues(c.trusting)
	cmd.PersistentFlags().StringVar(&c.server, "server", cmp.Or(os.Getenv("PIPELINE_SERVER"), defaultServer),
		"the gateway's `URL` (PIPELINE_SERVER), with its token in PIPELINE_TOKEN")
	cmd.PersistentFlags().StringVar(&c.ca, "ca", os.Getenv("PIPELINE_CA"), "`file` of the authorities to trust for HTTPS (PIPELINE_CA)")
	cmd.PersistentFlags().StringVar(&c.tenant, "tenant", "", "the `tenant` to act in, with an admin token (default: the token's own)")
	cmd.PersistentFlags().BoolVar(&c.asJSON, "json", false, "print JSON")
	return c
}

// trusting returns a client that trusts the authorities of --ca, or else the system's.
func (c *client) trusting() (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	sender := &http.Client{Transport: ownerTransport{c.data, transport}}
	if c.ca == "" {
		return sender, nil
	}
	pem, err := os.ReadFile(c.ca)
	if err != nil {
		return nil, fmt.Errorf("--ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--ca: %s holds no certificate", c.ca)
	}
	transport.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
	return sender, nil
}

// url takes the server with or without its scheme, or with the /v1 that OpenAI's clients want.
func (c *client) url(path string) string {
	base := strings.TrimSuffix(strings.TrimRight(c.server, "/"), "/v1")
	switch {
	case strings.Contains(base, "://"):
		return base + path
	case c.ca != "":
		return "https://" + base + path
	}
	return "http://" + base + path
}

func escapeKey(key string) string { return strings.ReplaceAll(url.PathEscape(key), ".", "%2E") }

func sessionPath(key, rest string) string { return "/api/v1/sessions/" + escapeKey(key) + rest }

// send returns a successful response, whose body the caller closes.
func (c *client) send(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var text []byte
	if body != nil {
		var err error
		if text, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	return c.stream(ctx, method, path, "application/json", bytes.NewReader(text))
}

// stream is [client.send] for a body of any type and size.
func (c *client) stream(ctx context.Context, method, path, contentType string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url(path), body)
	if err != nil {
		return nil, fmt.Errorf("--server %q is not a URL", c.server)
	}
	maps.Copy(req.Header, c.header)
	req.Header.Set("Content-Type", contentType)
	if token := strings.TrimSpace(cmp.Or(c.token, os.Getenv("PIPELINE_TOKEN"))); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	if c.tenant != "" {
		if err := gateway.CheckTenant(c.tenant); err != nil {
			return nil, fmt.Errorf("--tenant: %w", err)
		}
		req.Header.Set("X-Tenant", c.tenant)
	}
	sender, err := c.http()
	if err != nil {
		return nil, err
	}
	resp, err := sender.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if resp.StatusCode/100 == 2 {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, c.refusal(resp, req.Header.Get("Authorization") != "")
}

func (c *client) unreachable(err error) error {
	if untrusted, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return fmt.Errorf("cannot trust the gateway at %s (%w): check --ca and --server", c.url(""), untrusted.Err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%s has no TLS: begin --server with http://", c.url(""))
	}
	return fmt.Errorf("cannot reach a gateway at %s (%w): start one with `pipeline serve`, or set --server", c.url(""), errors.Unwrap(err))
}

func (c *client) refusal(resp *http.Response, hasToken bool) error {
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
	var failure gateway.ErrorBody
	_ = json.Unmarshal(text, &failure) // the status will do instead
	switch challenged := resp.Header.Get("WWW-Authenticate") != "" && failure.Error.Code != gateway.CodeNotOwner; {
	case challenged && !hasToken:
		return errors.New("the gateway wants its token: set PIPELINE_TOKEN")
	case challenged:
		return errors.New("the gateway does not know the token in PIPELINE_TOKEN")
	case bytes.HasPrefix(text, []byte("Client sent an HTTP request to an HTTPS server")):
		return fmt.Errorf("%s takes only TLS: begin --server with https://, and set --ca if its authority is your own", c.url(""))
	}
	return statusError{resp.StatusCode, cmp.Or(failure.Error.Message, c.url("")+" answered "+resp.Status)}
}

// statusError is a gateway's refusal.
type statusError struct {
	status  int
	message string
}

func (e statusError) Error() string { return e.message }

// call sends a request and decodes its answer.
func call[T any](ctx context.Context, c *client, method, path string, body any) (result T, err error) {
	resp, err := c.send(ctx, method, path, body)
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("%s does not answer as a gateway does: %w", c.url(""), err)
	}
	return result, nil
}

// listAll reads every page of a list.
func listAll[T any](ctx context.Context, c *client, path string) (gateway.Page[T], error) {
	all := gateway.Page[T]{Data: []T{}}
	for {
		page, err := call[gateway.Page[T]](ctx, c, http.MethodGet, path+"?cursor="+url.QueryEscape(all.Next), nil)
		if all.Data, all.Next = append(all.Data, page.Data...), page.Next; err != nil || page.Next == "" {
			return all, err
		}
	}
}

// print writes a verb's result: as JSON if that was asked for, and else as a table.
func (c *client) print(cmd *cobra.Command, result any, rows ...[]any) error {
	if c.asJSON {
		return printJSON(cmd.OutOrStdout(), result)
	}
	return printTable(cmd.OutOrStdout(), rows)
}
