package backend

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxPages bounds a list that comes in pages, as Anthropic's does by twenty.
const maxPages = 50

// errNoList is the failure of a server that answers with something else than a list.
var errNoList = errors.New("no list of models")

// Models returns the entries of the API's list of models, each an object with an id.
// The error is ctx's, or a [*wire.Failure].
func (c *Client) Models(ctx context.Context) ([]engine.JSON, error) {
	models, err := c.allPages(ctx)
	if errors.Is(err, errNoList) {
		err = wire.Cutf("is no list of models")
	}
	return models, err
}

func (c *Client) allPages(ctx context.Context) (models []engine.JSON, _ error) {
	page, after := c, ""
	for range maxPages {
		list, err := page.get(ctx, modelsPath)
		if err != nil {
			return models, err
		}
		if !list.Get("data").IsArray() {
			return models, errNoList
		}
		for model := range list.Get("data").Elements() {
			if wire.TextOf(model.Get("id")) != "" {
				models = append(models, model)
			}
		}
		last := wire.TextOf(list.Get("last_id"))
		if list.Get("has_more") != "true" || last == "" || last == after {
			break
		}
		after = last
		page = c.at(func(base *url.URL) {
			query := base.Query()
			query.Set("after_id", last)
			base.RawQuery = query.Encode()
		})
	}
	return models, nil
}

// at returns a client of the same server, with a changed base URL.
func (c *Client) at(change func(base *url.URL)) *Client {
	copied, base := *c, *c.base
	change(&base)
	copied.base = &base
	return &copied
}

// atRoot returns a client of the server's own routes, and whether its base URL ends in /v1 beside them.
func (c *Client) atRoot() (_ *Client, isBeside bool) {
	root, isBeside := strings.CutSuffix(strings.TrimRight(c.base.Path, "/"), "/v1")
	return c.at(func(base *url.URL) { base.Path, base.RawPath = root+"/", "" }), isBeside
}

// plainModelName matches the names that stay below models/ however a server or its proxy
// decodes a path: they have no dot segment, escape, backslash, parameter or query.
var plainModelName = regexp.MustCompile(`^[\w@][\w@.:+-]*(/[\w@][\w@.:+-]*)*$`)

// Model returns what the upstream has at models/{name}. That is nothing if it lacks the
// model or the route, or if the name is not safe in a path. The error is ctx's, or a [*wire.Failure].
func (c *Client) Model(ctx context.Context, name string) (engine.JSON, error) {
	if !plainModelName.MatchString(name) {
		return "", nil
	}
	model, err := c.get(ctx, modelsPath+"/"+url.PathEscape(name))
	e, failed := errors.AsType[*wire.Failure](err)
	if failed && (e.Status == http.StatusNotFound || e.Status == http.StatusMethodNotAllowed) || err == nil && model.Get("id") == "" {
		return "", nil
	}
	return model, err
}

// get returns the body of a successful response, which is absent if it is not JSON.
func (c *Client) get(ctx context.Context, path string) (engine.JSON, error) {
	return c.fetch(ctx, path, nil)
}

// fetch is like [Client.get], with JSON for a path that takes a POST.
func (c *Client) fetch(ctx context.Context, path string, payload []byte) (engine.JSON, error) {
	resp, err := c.send(ctx, path, "application/json", payload)
	if err != nil {
		return "", c.publish(err, nil)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = parseError(resp.StatusCode, body)
	}
	if err != nil {
		return "", c.publish(err, resp.Header)
	}
	doc, _ := engine.ParseJSON(body)
	return doc, nil
}
