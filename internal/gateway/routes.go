package gateway

import (
	"net/http"
	"strings"

	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

// bases are the paths that a client's base URL may have.
var bases = []string{"/v1", "/s/{key}/v1", autoBase}

// audience says whom a route is for.
type audience int

const (
	anyone audience = iota
	clients
	admins
)

// routes returns the API. docs/openapi.yaml describes it, and a test holds the two together.
func (g *Gateway) routes() map[audience]map[string]methods {
	const session, plugin = "/api/v1/sessions/{key}", "/api/v1/plugins/{id}"
	in := g.inSession
	routes := map[audience]map[string]methods{
		anyone: {
			"/healthz": {"GET": health},
			"/readyz":  {"GET": g.ready},
		},
		clients: {
			"/api/v1/sessions":                {"GET": g.listSessions},
			session:                           {"GET": in(g.showSession), "DELETE": in(g.deleteSession)},
			session + "/messages":             {"GET": in(g.listMessages)},
			session + "/search":               {"GET": in(g.search)},
			eventsRoute:                       {"GET": in(g.listEvents)},
			session + "/timeline":             {"GET": in(g.listTimeline)},
			session + "/prompts":              {"GET": in(g.listPrompts)},
			session + "/prompts/{id}":         {"GET": in(g.showPrompt)},
			session + "/prompts/{id}/sources": {"GET": in(g.showSources)},
			session + "/pins/{id}":            {"PUT": in(g.pin), "DELETE": in(g.pin)},
			session + "/engine":               {"PUT": in(g.chooseEngine), "DELETE": in(g.chooseEngine)},
			session + "/reset":                {"POST": in(g.reset)},
			session + "/compact":              {"POST": g.limited(in(g.compact))},
			session + "/uncompact":            {"POST": in(g.uncompact)},
			session + "/fork":                 {"POST": in(g.fork)},
			session + "/what-if":              {"POST": in(g.whatIf)},
			session + "/export":               {"GET": in(g.export)},
			session + "/import":               {"POST": in(g.importFile)},
			session + "/assemble":             {"POST": in(g.assemble)},
			session + "/turns":                {"POST": in(g.commitTurn)},
			session + "/tools":                {"GET": in(g.listTools), "POST": in(g.callTool)},
			session + "/entries":              {"GET": in(g.listEntries), "POST": in(g.mirror)},

			session + "/subagents":               {"GET": in(g.listSubagents), "POST": in(g.prepareSubagent)},
			session + "/subagents/{id}/start":    {"POST": in(g.startSubagent)},
			session + "/subagents/{id}/rollback": {"POST": in(g.rollBackSubagent)},
			session + "/subagents/{id}/end":      {"POST": in(g.endSubagent)},

			"/api/v1/engines": {"GET": g.listEngines},
			"/api/v1/shadow":  {"GET": g.showOwnShadow},
			"/api/v1/usage":   {"GET": g.showOwnUsage},
			watchRoute:        {"GET": g.watch},
		},
		admins: {
			"/api/v1/engines/{id}/release": {"POST": g.changePlugin(g.Engines.Release)},
			"/api/v1/engines/{id}/check":   {"POST": g.check},
			"/api/v1/slots":                {"GET": g.showSlots},
			"/api/v1/slots/{slot}":         {"PUT": g.selectPlugin},
			"/api/v1/plugins":              {"GET": g.listPlugins, "POST": g.install},
			plugin:                         {"DELETE": g.changePlugin(g.uninstall)},
			plugin + "/enable":             {"POST": g.changePlugin(g.enable)},
			plugin + "/disable":            {"POST": g.changePlugin(g.disable)},

			"/api/v1/admin/backup":  {"GET": g.backup},
			"/api/v1/admin/restore": {"POST": g.job(g.restore)},
			"/api/v1/admin/verify":  {"POST": g.job(g.verify)},
			"/api/v1/admin/rebuild": {"POST": g.job(g.rebuild)},
			"/api/v1/admin/status":  {"GET": g.showStatus},
			"/api/v1/admin/doctor":  {"GET": g.doctor},
			"/api/v1/admin/shadow":  {"GET": g.showAllShadow},
			"/api/v1/admin/usage":   {"GET": g.showAllUsage},
			"/api/v1/admin/tenants": {"GET": g.listTenants},
			"/api/v1/admin/nodes":   {"GET": g.listNodes},
			removeNodeRoute:         {"POST": g.job(g.removeNode)},
			runRoute:                {"PUT": g.holdRun, "DELETE": g.closeRun},
			"/metrics":              {"GET": g.metrics.serve},
		},
	}
	for _, base := range bases {
		routes[clients][base+"/chat/completions"] = methods{"POST": g.limited(g.chat(chat.API))}
		routes[clients][base+"/messages"] = methods{"POST": g.limited(g.chat(anthropic.API))}
		routes[clients][base+"/"+backend.CountPath] = methods{"POST": g.countTokens}
		routes[clients][base+"/responses"] = methods{"POST": g.limited(g.chat(responses.API))}
		routes[clients][base+"/models"] = methods{"GET": g.models}
		routes[clients][base+"/models/{id...}"] = methods{"GET": g.model}
		for _, route := range backend.InferenceRoutes {
			pass := g.passThrough(route)
			if backend.RunsModel(route) {
				pass = g.limited(pass)
			}
			routes[clients][base+"/"+route] = methods{"POST": pass}
		}
	}
	return routes
}

// apiOf returns the API in whose shape a client expects models and errors.
func apiOf(r *http.Request) wire.API {
	if r.Header.Get("Anthropic-Version") != "" || strings.Contains(r.URL.Path, "/v1/messages") {
		return anthropic.API
	}
	if strings.Contains(r.URL.Path, "/v1/responses") {
		return responses.API
	}
	return chat.API
}

func noSuchRoute(http.ResponseWriter, *http.Request) error {
	return refuse(http.StatusNotFound, "not_found", "",
		"there is no such route: models are called at POST /v1/chat/completions, /v1/messages and /v1/responses, and sessions are under /api/v1/sessions. "+
			"Nothing that manages a provider's account passes through, only models, %s", strings.Join(backend.InferenceRoutes, ", "))
}

func (g *Gateway) admit(who audience, h handler) handler {
	switch who {
	case anyone:
		return h
	case admins:
		h = adminOnly(h)
	}
	return g.guarded(h)
}
