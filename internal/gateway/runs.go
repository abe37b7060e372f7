package gateway

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnpipe/turnpipe/internal/backend"
)

const runRoute = "/api/v1/admin/runs/{id}"

// firstRunWait is how long a gateway that was started for runs waits for its first.
const firstRunWait = 30 * time.Second

// runID is long enough not to be guessed, if it is random.
var runID = regexp.MustCompile(`^[\w-]{26,128}$`)

// RunRequest opens a run: one command's use of the gateway, under base URLs of its own.
type RunRequest struct {
	// Providers are keyed by the names that the base URLs hold.
	Providers map[string]RunProvider `json:"providers"`
	// Settings are named as the flags of serve are. Those about models apply to the run alone,
	// and the rest must be as the gateway has them.
	Settings map[string]string `json:"settings,omitempty"`
	// GatewayModels has the gateway's own backends answer, in place of the providers.
	GatewayModels bool `json:"gatewayModels,omitempty"`
	// Model, if set, answers whichever model a request names.
	Model string `json:"model,omitempty"`
}

// RunProvider is where a command would have sent its requests. It gets the command's own credentials.
type RunProvider struct {
	// URL is empty if each request names its own in X-Run-Provider.
	URL string `json:"url,omitempty"`
	// AccountURL replaces URL for a request that has a ChatGPT account's id.
	AccountURL string `json:"accountUrl,omitempty"`
}

// RunOpened is the one event in the stream that holds a run open.
type RunOpened struct {
	// Temporary says that the gateway stops after its last run.
	Temporary bool `json:"temporary"`
}

// RunClosed is the answer to closing a run.
type RunClosed struct {
	// Calls counts the requests for a model that went through the gateway.
	Calls    int64 `json:"calls"`
	Stopping bool  `json:"stopping"`
}

// RunModels are the routers of one run.
type RunModels interface {
	// Upstream returns the router that replaces the run's providers, or nil.
	Upstream() *backend.Router
	// Provider returns a router that sends a request's own credentials to that base URL.
	Provider(url string, api backend.API) (*backend.Router, error)
	Close()
}

// RunHost is what a gateway needs to serve runs.
type RunHost struct {
	// Open's error is for the user who asked for the run.
	Open func(RunRequest) (RunModels, error)
	// Stop, if set, is called once no run is left.
	Stop func()
}

type run struct {
	tenant    string
	user      int
	providers map[string]RunProvider
	models    RunModels
	calls     atomic.Int64
	closed    chan struct{}
	// outer holds, by their ids, the runs that this one's providers lead to. They may have ended.
	outer sync.Map
}

// runTable holds the open runs. It is safe for concurrent use.
type runTable struct {
	stop func()

	mu       sync.Mutex
	open     map[string]*run
	stopping bool
}

func newRunTable(stop func()) *runTable {
	t := &runTable{stop: stop, open: map[string]*run{}}
	if stop != nil {
		time.AfterFunc(firstRunWait, func() { t.remove("", nil) })
	}
	return t
}

func (t *runTable) get(id string) *run {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[id]
}

func (t *runTable) add(id string, added *run) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.stopping:
		return errStopping()
	case t.open[id] != nil:
		return refuse(http.StatusConflict, "run_exists", "id", "a run with that id is open")
	}
	t.open[id] = added
	return nil
}

// remove closes a run if it is still open, and stops a temporary gateway that has none left.
func (t *runTable) remove(id string, removed *run) (stopping bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if removed != nil && t.open[id] == removed {
		delete(t.open, id)
		close(removed.closed)
	}
	if t.stop != nil && len(t.open) == 0 {
		t.stopping = true
		t.stop()
	}
	return t.stopping
}

func errStopping() error {
	return refuse(http.StatusServiceUnavailable, "not_ready", "", "the gateway is stopping")
}

// holdRun keeps a run open for as long as its request lasts, so a run whose process is killed ends too.
func (g *Gateway) holdRun(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	opened, err := g.newRun(w, r, id)
	if err != nil {
		g.runs.remove("", nil) // a gateway that was started for this run has nothing to wait for
		return err
	}
	defer opened.models.Close()
	if err := g.runs.add(id, opened); err != nil {
		return err
	}
	defer g.runs.remove(id, opened)
	loadOf(r).release()

	stream := &eventStream{w: w}
	event, _ := json.Marshal(RunOpened{Temporary: g.Runs.Stop != nil}) // it holds nothing that can fail
	quiet := time.Tick(keepAlive)
	for err = stream.data(event); err == nil; {
		select {
		case <-quiet:
			if err = g.stillAllowed(r); err == nil {
				err = stream.write([]byte(comment))
			}
		case <-opened.closed:
			return nil
		case <-g.draining.Done():
			return nil
		case <-r.Context().Done():
			return nil
		}
	}
	return g.endWith(stream, r, err)
}

func (g *Gateway) newRun(w http.ResponseWriter, r *http.Request, id string) (*run, error) {
	var req RunRequest
	switch err := g.readParams(w, r, &req); {
	case err != nil:
		return nil, err
	case !runID.MatchString(id):
		return nil, invalid("id", "a run's id must be 26 to 128 random letters and digits")
	case g.draining.Err() != nil:
		return nil, errStopping()
	}
	if upstream := req.Settings["upstream"]; isThisGateway(r, upstream) {
		if strings.Contains(upstream, "/run/") {
			return nil, invalid("settings", "--upstream is the base URL of another run: leave it out, and the command's requests go where that run's do")
		}
		req.GatewayModels = true
		delete(req.Settings, "upstream")
	}
	user, err := userOfRun(r)
	if err != nil {
		return nil, err
	}
	models, err := g.Runs.Open(req)
	if err != nil {
		return nil, invalid("settings", "%v", err)
	}
	opened := &run{tenant: callerOf(r).tenant, user: user, providers: req.Providers, models: models, closed: make(chan struct{})}
	for name, provider := range req.Providers {
		if provider.URL == "" {
			continue
		}
		// This finds the outer run while that is still open.
		if _, err := g.destinationOf(r, opened, name, ""); err != nil {
			models.Close()
			return nil, err
		}
	}
	return opened, nil
}

func (g *Gateway) closeRun(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	closed := g.runs.get(id)
	if closed == nil {
		return refuse(http.StatusNotFound, "not_found", "id", "no run with that id is open")
	}
	return sendJSON(w, RunClosed{Calls: closed.calls.Load(), Stopping: g.runs.remove(id, closed)})
}
