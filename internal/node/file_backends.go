package node

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/internal/backend"
)

const (
	maxKeyBytes           = 16 << 10
	defaultCommandTimeout = 5 * time.Minute
)

var backendName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// readBackends reads the file's backends. Its errors quote no key and no URL.
func (c *Config) readBackends(backends *yaml.Node, getenv func(string) string) error {
	c.Backends = map[string]Backend{}
	return eachMember(backends, "backends", strings.Clone, func(name, members *yaml.Node) error {
		if !backendName.MatchString(name.Value) {
			return fmt.Errorf("line %d: a backend's name has up to 64 letters, digits, dots, hyphens and underscores", name.Line)
		}
		entry := backendEntry{folder: filepath.Dir(c.File)}
		if err := entry.read(name.Value, members); err != nil {
			return err
		}
		err := entry.finish(c.Upstream.IdleTimeout, getenv)
		if err == nil && entry.isDefault {
			err = c.setDefault(name.Value, entry.Backend)
		}
		if c.Backends[name.Value] = entry.Backend; err != nil {
			return fmt.Errorf("line %d: the backend %q: %w", name.Line, name.Value, err)
		}
		return nil
	})
}

// backendEntry is a backend as the file has it.
type backendEntry struct {
	Backend
	folder          string
	api             string
	keyEnv, keyFile string
	headerLines     string
	timeout         time.Duration
	isDefault       bool
}

func (e *backendEntry) settings() *pflag.FlagSet {
	s := pflag.NewFlagSet("backend", pflag.ContinueOnError)
	s.Var(optionalChoice(&e.api, append(slices.Clip(httpAPIs), string(backend.APICommand))...), "api", "")
	s.Var(duration(&e.timeout, 0), "timeout", "")
	s.BoolVar(&e.isDefault, "default", false, "")
	s.StringVar(&e.HTTP.BaseURL, "url", "", "")
	s.Var(optionalChoice(&e.Profile, profiles...), "profile", "")
	s.StringVar(&e.HTTP.Key, "key", "", "")
	s.StringVar(&e.keyEnv, "key-env", "", "")
	s.StringVar(&e.keyFile, "key-file", "", "")
	s.BoolVar(&e.HTTP.ClientKey, "client-key", false, "")
	s.StringVar(&e.Command.Dir, "dir", "", "")
	s.Var(size(&e.Command.MaxOutputBytes, 1<<20, 32<<20), "max-output-bytes", "")
	s.Var(count(&e.Command.MaxProcesses, 4, 1, 1024), "max-processes", "")
	return s
}

// These keys are for one kind of backend only.
var (
	httpKeys    = []string{"url", "profile", "key", "keyenv", "keyfile", "clientkey", "headers"}
	commandKeys = []string{"command", "dir", "env", "maxoutputbytes", "maxprocesses"}
)

// firstWord leaves out a secret that had no space after its colon, and became part of its key.
var firstWord = regexp.MustCompile(`^[\w-]{0,20}`)

func (e *backendEntry) read(name string, members *yaml.Node) error {
	settings := e.settings()
	var keys []*yaml.Node
	err := eachMember(members, fmt.Sprintf("the backend %q", name), foldKey, func(key, value *yaml.Node) (err error) {
		switch keys = append(keys, key); {
		case foldKey(key.Value) == "command":
			e.Command.Args, err = readArgs(key, value)
		case foldKey(key.Value) == "env":
			e.Command.Env, err = readEnv(value)
		case foldKey(key.Value) == "headers":
			e.headerLines, err = readHeaders(value)
		case findSetting(settings, key.Value) == nil:
			err = fmt.Errorf("line %d: unknown key %q (docs/reference/configuration.md lists a backend's keys)", key.Line, firstWord.FindString(key.Value))
		default:
			err = applySetting(settings, key, value)
		}
		return err
	})
	foreign := commandKeys
	e.HTTP.API = backend.API(e.api)
	e.Backend = e.withDefaults()
	if e.HTTP.API == backend.APICommand {
		foreign = httpKeys
	}
	if i := slices.IndexFunc(keys, func(key *yaml.Node) bool { return slices.Contains(foreign, foldKey(key.Value)) }); err == nil && i >= 0 {
		return fmt.Errorf("line %d: a backend with the api %s has no %s", keys[i].Line, e.HTTP.API, keys[i].Value)
	}
	return err
}

func (e *backendEntry) finishCommand() error {
	if len(e.Command.Args) == 0 || e.Command.Args[0] == "" {
		return errors.New("it has no command")
	}
	if e.Command.Timeout = cmp.Or(e.timeout, defaultCommandTimeout); !filepath.IsAbs(e.Command.Dir) {
		e.Command.Dir = filepath.Join(e.folder, e.Command.Dir)
	}
	if info, err := os.Stat(e.Command.Dir); err != nil || !info.IsDir() {
		return fmt.Errorf("its dir %s is no folder", e.Command.Dir)
	}
	return nil
}

func (e *backendEntry) finish(idleTimeout time.Duration, getenv func(string) string) (err error) {
	if e.HTTP.API == backend.APICommand {
		return e.finishCommand()
	}
	if strings.TrimSpace(e.HTTP.BaseURL) == "" {
		return errors.New("it has no url")
	}
	e.HTTP.IdleTimeout = cmp.Or(e.timeout, idleTimeout)
	if e.HTTP.Key, err = e.findKey(getenv); err != nil {
		return err
	}
	if e.HTTP.Headers, err = parseHeaders(e.headerLines, getenv); err != nil {
		return fmt.Errorf("headers: %w", err)
	}
	if _, err = rendererFor(e.HTTP.API, e.Profile); err == nil {
		_, err = backend.New(e.HTTP)
	}
	return err
}

func (e *backendEntry) findKey(getenv func(string) string) (key string, err error) {
	switch given := slices.DeleteFunc([]string{e.HTTP.Key, e.keyEnv, e.keyFile}, func(s string) bool { return s == "" }); {
	case len(given) > 1:
		return "", errors.New("give only one of key, key-env and key-file")
	case e.keyFile != "":
		if key, err = readKeyFile(e.folder, e.keyFile); err != nil {
			return "", fmt.Errorf("key-file: %w", err)
		}
	case e.keyEnv == "":
		return e.HTTP.Key, nil
	case !strings.HasPrefix(e.keyEnv, "PIPELINE_"):
		return "", errors.New("key-env must name a variable that starts with PIPELINE_, since commands inherit all others")
	default:
		key = getenv(e.keyEnv)
	}
	if key = strings.TrimSpace(key); key == "" {
		return "", errors.New("its key is blank, or its variable is not set")
	}
	return key, nil
}

// readKeyFile leaves the path out of its errors, since the key itself may have been typed there.
func readKeyFile(folder, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	key, err := readLimited(path, maxKeyBytes)
	return string(key), err
}
