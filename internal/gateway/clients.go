package gateway

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/internal/turn"
)

// autoBase is the base URL under which the gateway finds a request's session by itself.
const autoBase = "/auto/v1"

// anyClient is the name of the rows whose headers are no one client's.
const anyClient = "session"

// Client names the headers in which one kind of client sends its own ids.
type Client struct {
	// Name starts the keys of its sessions.
	Name string
	// Session holds the id of the conversation.
	Session string
	// A sub-agent either has a Session of its own and names its Parent's, or shares its
	// parent's Session and adds an Agent.
	Parent, Agent string
}

// KnownClients is all that the gateway knows of particular clients. The first row whose
// Session a request has applies.
var KnownClients = []Client{
	{Name: "claude-code", Session: "X-Claude-Code-Session-Id", Agent: "X-Claude-Code-Agent-Id"},
	{Name: "codex", Session: "Thread-Id", Parent: "X-Codex-Parent-Thread-Id"},
	{Name: "opencode", Session: "X-Opencode-Session-Id", Parent: "X-Opencode-Parent-Session-Id"},
	{Name: "open-webui", Session: "X-OpenWebUI-Chat-Id"},
	{Name: anyClient, Session: "X-Session-Id", Parent: "X-Parent-Session-Id"},
	{Name: anyClient, Session: "X-Session-Affinity"},
}

// SetClients replaces the operator's rows.
func (g *Gateway) SetClients(clients []Client) {
	g.clients.Store(new(slices.Concat(clients, KnownClients)))
}

// clientIDs are the ids that a request carries.
type clientIDs struct {
	Client
	session, parent, agent string
}

func (g *Gateway) idsOf(r *http.Request) (ids clientIDs, _ error) {
	for _, c := range *g.clients.Load() {
		if ids = (clientIDs{c, r.Header.Get(c.Session), r.Header.Get(c.Parent), r.Header.Get(c.Agent)}); ids.session != "" {
			break
		}
	}
	for header, id := range map[string]string{ids.Session: ids.session, ids.Parent: ids.parent, ids.Agent: ids.agent} {
		if id == "" {
			continue
		}
		if err := g.checkKey("client's id", header, id); err != nil {
			return ids, err
		}
	}
	return ids, nil
}

// product matches the name with which a User-Agent begins.
var product = regexp.MustCompile(`^[\w.@-]{1,40}`)

// program names the client by its row, unless that is one that many clients use.
func (ids clientIDs) program(r *http.Request) string {
	if ids.session != "" && ids.Name != anyClient {
		return ids.Name
	}
	return product.FindString(r.UserAgent())
}

// addressee returns a chat request as far as its URL and headers say whom it is for. One that is in a
// session and has no key is to be found by its history.
func (g *Gateway) addressee(r *http.Request) (req turn.Request, inSession bool, err error) {
	name, named, err := g.chatSession(r)
	auto := strings.HasPrefix(r.URL.Path, autoBase+"/")
	if err != nil || !named && !auto {
		return req, false, err
	}
	ids, err := g.idsOf(r)
	if err != nil {
		return req, false, err
	}
	req.Name, req.Client = turn.Name{Tenant: callerOf(r).tenant, Key: name.Key}, ids.program(r)
	if auto {
		req.History = turn.HistoryFull
	}
	// An id is escaped, so that no two of them make the same key.
	under := func(key, id string) string {
		return key + "/" + strings.NewReplacer("%", "%25", "/", "%2F").Replace(id)
	}
	switch {
	case ids.session == "", named && ids.agent == "" && ids.parent == "":
		return req, true, nil
	case named:
		req.Parent, req.Name.Key = name.Key, under(name.Key, cmp.Or(ids.agent, ids.session))
	case ids.agent != "":
		req.Parent = under(ids.Name, ids.session)
		req.Name.Key = under(req.Parent, ids.agent)
	case ids.parent != "":
		req.Parent, req.Name.Key = under(ids.Name, ids.parent), under(ids.Name, ids.session)
	default:
		req.Name.Key = under(ids.Name, ids.session)
	}
	req.History, req.Identified = turn.HistoryFull, true
	return req, true, g.checkKey("session key", ids.Session, req.Name.Key)
}
