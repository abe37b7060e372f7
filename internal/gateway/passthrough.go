package gateway

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/turnpipe/turnpipe/engine"
)

const jsonType = "application/json"

// inference is the body of a request to an inference route.
type inference struct {
	contentType string
	body        []byte
	// model is empty if the request leaves the choice to the provider.
	model string
	// withModel returns the same request for another model.
	withModel func(name string) (contentType string, body []byte, err error)
}

// passThrough sends a request to the same route of its model's backend. It touches no
// session, whatever the base URL.
func (g *Gateway) passThrough(route string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		req, err := g.readInference(w, r)
		if err != nil {
			return err
		}
		router, _ := g.sharedRoute(r, req.model)
		client, name, err := router.InferencePassage(route, req.model)
		if err != nil {
			return err
		}
		if name != "" {
			if req.contentType, req.body, err = req.withModel(name); err != nil {
				return err
			}
		}
		return g.forward(client, w, r, route, req.model, req.contentType, req.body)
	}
}

// readInference takes any body but a form for JSON, as chat does.
func (g *Gateway) readInference(w http.ResponseWriter, r *http.Request) (*inference, error) {
	contentType := r.Header.Get("Content-Type")
	if mediaType, params, _ := mime.ParseMediaType(contentType); mediaType == "multipart/form-data" {
		body, err := g.readBytes(w, r)
		if err != nil {
			return nil, err
		}
		upload := form{body, params["boundary"]}
		model, err := upload.model()
		return &inference{contentType, body, model, upload.withModel}, err
	}

	body, err := g.readJSON(w, r)
	if err != nil {
		return nil, err
	}
	object, err := parseObject(body)
	if err != nil {
		return nil, err
	}
	if cleaned := apiOf(r).WithoutMadeUp(object); cleaned != object {
		object, body = cleaned, []byte(cleaned)
	}
	given := object.Get("model")
	model, isText := given.Text()
	if !isText && given != "" && given != "null" {
		return nil, invalid("model", "model must be a string")
	}
	return &inference{jsonType, body, model, func(name string) (string, []byte, error) {
		return jsonType, []byte(object.With("model", engine.JSONString(name))), nil
	}}, nil
}

// form is a multipart/form-data body.
type form struct {
	body     []byte
	boundary string
}

func (f form) eachPart(visit func(*multipart.Part) error) error {
	parts := multipart.NewReader(bytes.NewReader(f.body), f.boundary)
	for {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one means that the form was cut short
			return nil
		}
		if err == nil {
			err = visit(part)
		}
		if err != nil {
			return invalid("body", "the body is not a valid multipart form: %v", err)
		}
	}
}

func (f form) model() (string, error) {
	var model []byte
	count := 0
	err := f.eachPart(func(part *multipart.Part) (err error) {
		if part.FormName() == "model" {
			count++
			model, err = io.ReadAll(part)
		}
		return err
	})
	if count > 1 {
		return "", invalid("model", "model must be given once")
	}
	return string(model), err
}

// withModel writes the form again, with the model first and the other parts as they were.
func (f form) withModel(name string) (contentType string, body []byte, err error) {
	var buffer bytes.Buffer
	buffer.Grow(len(f.body))
	out := multipart.NewWriter(&buffer)
	_ = out.WriteField("model", name) // a buffer takes every write
	err = f.eachPart(func(part *multipart.Part) error {
		if part.FormName() == "model" {
			return nil
		}
		copied, err := out.CreatePart(part.Header)
		if err == nil {
			_, err = io.Copy(copied, part)
		}
		return err
	})
	_ = out.Close()
	return out.FormDataContentType(), buffer.Bytes(), err
}
