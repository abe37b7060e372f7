package backend

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Models returns the entries of the API's list of models, each an object with an id.
// The error is ctx's, or a [*wire.Failure].
func (c *Client) Models(ctx context.Context) ([]engine.JSON, error) {
	list, err := c.get(ctx, modelsPath)
	if err == nil && !list.Get("data").IsArray() {
		err = wire.Cutf("is no list of models")
	}
	return slices.DeleteFunc(slices.Collect(list.Get("data").Elements()), func(model engine.JSON) bool {
		id, _ := model.Get("id").Text()
		return id == ""
	}), err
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
	resp, err := c.send(ctx, path, "", nil)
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
