package backend

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// listTimeout keeps one silent backend from holding up the list of them all.
const listTimeout = 5 * time.Second

// Models returns, by their ids, the configured models and those that a backend lists and
// would be sent, as OpenAI's model objects. Among several backends, one that does not
// answer is left out.
func (r *Router) Models(ctx context.Context) ([]engine.JSON, error) {
	s := r.Routes()
	found, open := map[string]engine.JSON{}, map[string]turn.Limits{}
	for name, limits := range s.Models {
		if prefix, isPattern := strings.CutSuffix(name, "*"); isPattern {
			open[prefix] = limits
		} else {
			found[name] = modelObject(name, limits.Target, "")
		}
	}
	if _, catchAll := open[""]; !catchAll && !s.OnlyListed {
		open[""] = s.Limits
	}
	lists, err := r.listBackends(ctx, open)
	if err != nil && len(r.Named) == 0 {
		return nil, err
	}
	for prefix, limits := range open {
		for _, model := range lists[limits.Target.Backend] {
			name, _ := model.Get("id").Text()
			for _, id := range []string{name, prefix + name} {
				if l, err := s.route(id); err == nil && l.Target.Backend == limits.Target.Backend && cmp.Or(l.Target.Name, id) == name {
					found[id] = modelObject(id, l.Target, model)
				}
			}
		}
	}
	models := []engine.JSON{}
	for _, id := range slices.Sorted(maps.Keys(found)) {
		models = append(models, found[id])
	}
	return models, nil
}

// Model returns what a model's backend says of it, under the id that clients use. Many
// servers can only list their models, so failing that it looks among [Router.Models].
func (r *Router) Model(ctx context.Context, id string) (engine.JSON, error) {
	limits, err := r.Routes().route(id)
	if err != nil {
		return "", err
	}
	if client, overHTTP := r.backend(limits.Target).(*Client); overHTTP {
		said, err := client.Model(ctx, cmp.Or(limits.Target.Name, id))
		if err != nil {
			return "", err
		}
		if said != "" {
			return modelObject(id, limits.Target, said), nil
		}
	}
	models, err := r.Models(ctx)
	if err != nil {
		return "", err
	}
	wanted := engine.JSONString(id)
	for _, model := range models {
		if model.Get("id") == wanted {
			return model, nil
		}
	}
	return "", turn.Refuse(turn.CodeNoModel, "model", "there is no model %.80q: GET /v1/models lists them", id)
}

// listBackends asks the routes' backends at once. The error is one of theirs.
func (r *Router) listBackends(ctx context.Context, routes map[string]turn.Limits) (lists map[string][]engine.JSON, failure error) {
	if len(r.Named) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, listTimeout)
		defer cancel()
	}
	clients := map[string]*Client{}
	for _, limits := range routes {
		if client, overHTTP := r.backend(limits.Target).(*Client); overHTTP {
			clients[limits.Target.Backend] = client
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	lists = map[string][]engine.JSON{}
	for name, client := range clients {
		asking.Go(func() {
			models, err := client.Models(ctx)
			mu.Lock()
			defer mu.Unlock()
			lists[name] = models
			if err != nil {
				failure = err
				r.logger.Warn("could not list a backend's models", "backend", cmp.Or(name, "upstream"), "error", err)
			}
		})
	}
	asking.Wait()
	return lists, failure
}

// modelObject keeps what the backend has said of the model.
func modelObject(id string, target turn.Target, said engine.JSON) engine.JSON {
	return said.With("id", engine.JSONString(id)).With("object", `"model"`).With("created", cmp.Or(said.Get("created"), "0")).
		With("owned_by", cmp.Or(said.Get("owned_by"), engine.JSONString(cmp.Or(target.Backend, "upstream"))))
}
