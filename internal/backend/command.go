package backend

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/backend/process"
	"github.com/turnpipe/turnpipe/internal/share"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/text"
)

// APICommand is a program's, which is no protocol of a [Client].
const APICommand API = "command"

// CodeCommandFailed is the code of a [Command]'s errors.
const CodeCommandFailed = "command_failed"

// CommandConfig says which program to run.
type CommandConfig struct {
	Args []string
	// Dir is its working folder, and Env is added to its environment.
	Dir string
	Env []string
	// Timeout bounds a call, with its wait for one of MaxProcesses places.
	Timeout                      time.Duration
	MaxOutputBytes, MaxProcesses int
}

// Command is a backend that runs a program for each call. The program reads the
// prompt from its standard input, and writes the reply to its standard output.
type Command struct {
	name    string
	cfg     CommandConfig
	env     []string
	secrets secrets
	// places has one for each process that may run.
	places *share.Queue
}

var secretVariable = regexp.MustCompile(`(?i)KEY|TOKEN|SECRET|PASSWORD`)

// NewCommand starts nothing.
func NewCommand(name string, cfg CommandConfig) *Command {
	c := &Command{name: name, cfg: cfg, env: append(process.Environ(), cfg.Env...), places: share.NewQueue(int64(cfg.MaxProcesses))}
	var values []string
	for _, variable := range c.env {
		if name, value, _ := strings.Cut(variable, "="); secretVariable.MatchString(name) && len(value) >= minSecretBytes {
			values = append(values, value)
		}
	}
	c.secrets = newSecrets(values...)
	return c
}

// Name implements [Backend]. The arguments may hold credentials, so it has none of them.
func (c *Command) Name() string { return "the program " + filepath.Base(c.cfg.Args[0]) }

// API implements [Backend].
func (*Command) API() API { return APICommand }

// Capabilities implements [Backend]. The program builds the model's real prompt, so
// an engine can only follow the conversation.
func (*Command) Capabilities() []engine.Capability {
	return []engine.Capability{engine.CanBootstrap, engine.CanAfterTurn, engine.CanMaintain}
}

// Probe looks for the program, and does not run it.
func (c *Command) Probe(context.Context) error {
	program := c.cfg.Args[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		folder, _ := filepath.Abs(c.cfg.Dir) // without it, the program is not found
		program = filepath.Join(folder, program)
	}
	_, err := exec.LookPath(program)
	return err
}

// Close implements [Backend]. No process outlives its call.
func (*Command) Close() {}

// Complete takes the body of the renderer text/1.
func (c *Command) Complete(caller context.Context, req wire.Call) (wire.Reply, error) {
	ctx, cancel := context.WithTimeout(caller, c.cfg.Timeout)
	defer cancel()
	leave, err := c.places.Enter(ctx, req.Tenant, 1)
	if err != nil {
		return wire.Reply{}, c.timedOut(caller, fmt.Sprintf("had its limit of %d processes running (max-processes) for", c.cfg.MaxProcesses))
	}
	defer leave()
	out := wire.NewOutlet(req, nil)
	reply := text.NewReply(gjson.GetBytes(req.Body, "model").Str, c.cfg.MaxOutputBytes, out)
	var stderr tail
	err = c.run(ctx, gjson.GetBytes(req.Body, "prompt").Str, reply, &stderr)
	switch {
	case out.Err != nil:
		return wire.Reply{}, out.Err
	case errors.Is(err, text.ErrOutputCap):
		return reply.Finish("length")
	case err != nil && ctx.Err() != nil:
		return wire.Reply{}, c.timedOut(caller, "did not finish within its timeout of")
	case err != nil:
		return wire.Reply{}, c.failure(fmt.Sprintf("failed (%v)", err), stderr)
	case !reply.HasText:
		return wire.Reply{}, c.failure("wrote no reply", stderr)
	}
	return reply.Finish("stop")
}

func (c *Command) timedOut(caller context.Context, what string) error {
	if err := caller.Err(); err != nil {
		return err
	}
	e := c.failure(what+" "+c.cfg.Timeout.String(), nil)
	e.Status = http.StatusGatewayTimeout
	return e
}

// failure is never one to retry, since the program may have acted.
func (c *Command) failure(what string, stderr tail) *wire.Failure {
	const shownBytes = 1 << 10
	message := fmt.Sprintf("the command of the backend %s %s", c.name, what)
	// Redact first: clipping could leave half a key that no longer matches.
	if said := strings.TrimSpace(c.secrets.redact(string(stderr))); said != "" {
		message += ": " + said[max(0, len(said)-shownBytes):]
	}
	e := wire.Failf(wire.KindRefused, "%s", excerpt(strings.ToValidUTF8(message, "\uFFFD"), maxMessageBytes))
	e.Code = CodeCommandFailed
	return e
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const keptBytes = 16 << 10
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-keptBytes):]
	return len(data), nil
}
