package gateway

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/conformance"
	"github.com/turnpipe/turnpipe/internal/registry"
)

// maxChecks bounds the conformance checks that run at once.
const maxChecks = 8

// Installation is the one place where a plugin's password is shown.
type Installation struct {
	ID       string `json:"id"`
	Password string `json:"password"`
	// BusURL has the id and the password in it, ready for PIPELINE_BUS_URL.
	BusURL string `json:"busUrl"`
}

func (g *Gateway) listPlugins(w http.ResponseWriter, r *http.Request) error {
	return sendJSON(w, Page[registry.Status]{Data: g.Engines.List(callerOf(r).tenant)})
}

func (g *Gateway) listEngines(w http.ResponseWriter, r *http.Request) error {
	engines := slices.DeleteFunc(g.Engines.List(callerOf(r).tenant), func(s registry.Status) bool { return s.Slot == engine.SlotMemory })
	if !callerOf(r).admin {
		// An engine's error may quote any tenant's session.
		for i := range engines {
			engines[i].Quarantine, engines[i].Elsewhere, engines[i].ForOthers, engines[i].Note = nil, nil, nil, ""
		}
	}
	return sendJSON(w, Page[registry.Status]{Data: engines})
}

func (g *Gateway) showSlots(w http.ResponseWriter, _ *http.Request) error {
	return sendJSON(w, map[engine.Slot]string{
		engine.SlotContextEngine: g.Engines.Selected(engine.SlotContextEngine), engine.SlotMemory: g.Engines.Selected(engine.SlotMemory),
	})
}

func (g *Gateway) selectPlugin(w http.ResponseWriter, r *http.Request) error {
	slot := engine.Slot(r.PathValue("slot"))
	if slot != engine.SlotContextEngine && slot != engine.SlotMemory {
		return refuse(http.StatusNotFound, "not_found", "slot", "the slots are contextEngine and memory, not %q", slot)
	}
	id, err := g.readID(w, r)
	if err == nil {
		err = g.Engines.Select(r.Context(), slot, id)
	}
	if err != nil {
		return err
	}
	return g.showSlots(w, r)
}

// readID reads a body that has an id and nothing else. Whoever sends a command here
// must be told that it will not run.
func (g *Gateway) readID(w http.ResponseWriter, r *http.Request) (string, error) {
	body, err := g.readBody(w, r)
	if err != nil {
		return "", err
	}
	object, err := parseObject(body)
	if err != nil {
		return "", err
	}
	for name := range object.Members() {
		if name != "id" {
			return "", invalid(name, "this route takes only an id, not %q: a plugin's command can be set only in the config file", name)
		}
	}
	id, isText := object.Get("id").Text()
	if !isText {
		return "", invalid("id", "id must be a string")
	}
	return id, nil
}

func (g *Gateway) install(w http.ResponseWriter, r *http.Request) error {
	id, err := g.readID(w, r)
	if err != nil {
		return err
	}
	if g.BusAddress == nil {
		publish, subscribe := protocol.Permissions(id)
		message := fmt.Sprintf("an external NATS has its own users: give it one that may publish to %q and subscribe to %q", publish, subscribe)
		return &apiError{status: http.StatusConflict, code: "conflict", message: message, whole: protocol.CheckID(id) == nil}
	}
	password, err := g.Engines.Install(r.Context(), id)
	if err != nil {
		return err
	}
	bus := url.URL{Scheme: "nats", Host: g.BusAddress(r.Host), User: url.UserPassword(id, password)}
	if g.BusTLS {
		bus.Scheme = "tls"
	}
	w.Header().Set("Cache-Control", "no-store")
	return sendJSON(w, Installation{ID: id, Password: password, BusURL: bus.String()})
}

// changePlugin answers with the plugin's status after the change. Only a release depends on the caller's tenant.
func (g *Gateway) changePlugin(change func(ctx context.Context, id, tenant string) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := change(r.Context(), r.PathValue("id"), callerOf(r).tenant); err != nil {
			return err
		}
		return sendJSON(w, g.Engines.Status(r.PathValue("id"), callerOf(r).tenant))
	}
}

func (g *Gateway) enable(ctx context.Context, id, _ string) error {
	return g.Engines.Enable(ctx, id, true)
}
func (g *Gateway) disable(ctx context.Context, id, _ string) error {
	return g.Engines.Enable(ctx, id, false)
}

func (g *Gateway) uninstall(ctx context.Context, id, _ string) error {
	return g.Engines.Uninstall(ctx, id, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.DrainTimeout)
		defer cancel()
		g.Pipeline.DrainEngine(ctx, id)
	})
}

// check touches no session and quarantines nothing, so it can run on an engine in use.
func (g *Gateway) check(w http.ResponseWriter, r *http.Request) error {
	client, err := g.Engines.Client(r.PathValue("id"))
	if err != nil {
		return err
	}
	select {
	case g.checks <- struct{}{}:
		defer func() { <-g.checks }()
	default:
		return refuse(http.StatusTooManyRequests, "too_many_checks", "", "the gateway is already running the limit of %d checks", maxChecks)
	}
	return sendJSON(w, conformance.Run(r.Context(), client))
}
