package backend

import (
	"context"
	"encoding/json"
	"io"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// Models returns the entries of the API's list of models, each an object with an id.
// The error is ctx's, or an [*wire.Failure].
func (c *Client) Models(ctx context.Context) (models []gjson.Result, err error) {
	resp, err := c.send(ctx, modelsPath, nil)
	if err != nil {
		return nil, c.publish(err, nil)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
	case resp.StatusCode/100 != 2:
		err = parseError(resp.StatusCode, body[:min(len(body), maxErrorBytes)])
	case !json.Valid(body) || !gjson.GetBytes(body, "data").IsArray():
		err = wire.Cutf("is no list of models")
	default:
		for _, model := range gjson.GetBytes(body, "data").ForEach {
			if model.Get("id").Str != "" {
				models = append(models, model)
			}
		}
	}
	return models, c.publish(err, resp.Header)
}
