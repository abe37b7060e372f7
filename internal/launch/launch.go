// Package launch knows how each agent finds its provider, and how to point it at a
// gateway for one run. It reads the agents' settings, and never writes to them.
package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The providers that clients use unless they are told otherwise.
const (
	anthropicURL = "https://api.anthropic.com"
	openAIURL    = "https://api.openai.com/v1"
	chatGPTURL   = "https://chatgpt.com/backend-api/codex"
)

// placeholderKey satisfies an agent that will not start without a key. No backend needs it.
const placeholderKey = "turnpipe-needs-no-key"

// ownProvider is what an agent calls a provider that is added for an [Upstream].
const ownProvider = "turnpipe"

// Command is what the user wants to run.
type Command struct {
	Args []string
	Env  Env
	// Dir is the working folder.
	Dir string
	// Agent names the agent, where Args do not show it.
	Agent string
	// Upstream is nil if the command keeps its own providers.
	Upstream *Upstream
	// Folder is ours, for the files that an agent is given.
	Folder string
}

// Upstream describes the models that replace a command's own providers.
type Upstream struct {
	// API is openai, anthropic or responses.
	API string
	// Model, if set, answers whichever model the command asks for.
	Model  string
	Window int
	// ClientKey says that they are sent the command's own credentials, so it is given no others.
	ClientKey bool
}

// Provider is somewhere that a command would have sent its requests.
type Provider struct {
	// URL is the base URL that the command had. If it is empty, each request names its own.
	URL string
	// AccountURL replaces URL for a request that is signed in to a ChatGPT account.
	AccountURL string
}

// Plan is a command with its providers, ready to be pointed at a gateway.
type Plan struct {
	// Command's Args and Env are those to run, once [Plan.Point] has returned.
	Command
	Providers map[string]Provider
	// Notes tell the user what will not go through the gateway.
	Notes []string

	// own is the index in Args of the first argument that the agent itself gets.
	own      int
	cleanups []func() error
	point    pointer
}

// A pointer changes a plan's command. Base gives the URL that stands for a provider's.
type pointer func(base func(provider string) string) error

// Prepare finds out where a command would send its requests.
func Prepare(c Command) (*Plan, error) {
	c.Args, c.Env = slices.Clone(c.Args), slices.Clone(c.Env)
	agent, own, err := identify(c.Args, c.Agent)
	if err != nil {
		return nil, err
	}
	p := &Plan{Command: c, Providers: map[string]Provider{}, own: own}
	if p.point, err = agent.prepare(p); err != nil {
		return nil, fmt.Errorf("%s: %w", agent.label(c.Args), err)
	}
	return p, nil
}

// Point makes the command send its requests to a run, whose URL ends before the provider's name.
func (p *Plan) Point(runURL string) error {
	removeAbandoned(p.Folder)
	p.bypassProxy(runURL)
	return p.point(func(provider string) string { return runURL + "/" + provider + "/auto" })
}

// Close removes the files that were only for this run.
func (p *Plan) Close() (err error) {
	for _, cleanup := range p.cleanups {
		err = errors.Join(err, cleanup())
	}
	return err
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// home returns a path in the user's home folder.
func (p *Plan) home(path ...string) string {
	home := p.Env.Get(homeVariable)
	if home == "" {
		home, _ = os.UserHomeDir() // without one there are no settings to find
	}
	return filepath.Join(append([]string{home}, path...)...)
}

// resolve returns the file that the command means by a path.
func (p *Plan) resolve(path string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return p.home(rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.Dir, path)
}

// writeTemporary writes a private file that lasts until [Plan.Close].
func (p *Plan) writeTemporary(extension string, content []byte) (path string, err error) {
	if err := os.MkdirAll(p.Folder, 0o700); err != nil {
		return "", err
	}
	path = filepath.Join(p.Folder, rand.Text()+extension)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return "", err
	}
	p.cleanups = append(p.cleanups, func() error { return os.RemoveAll(path) })
	return path, nil
}
