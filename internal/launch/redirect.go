package launch

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// redirectScript runs inside an agent that is written for Node, and sends its model calls to the
// gateway with the URL that each was meant for. pi and qwen-code have many providers, shape a
// request by its provider's URL, and can save that URL, so they must go on seeing their own.
//
//go:embed redirect.cjs
var redirectScript []byte

// anyProvider is the name of the provider that each request names for itself.
const anyProvider = "any"

// redirect has Node load the script into the processes whose main file's path holds program.
// It returns the script's path. Provider, if not nil, is one to add to pi.
func (p *Plan) redirect(program, base string, provider settings) (path string, err error) {
	if path, err = p.writeLasting("redirect", ".cjs", redirectScript); err != nil {
		return "", err
	}
	p.setenv("TURNPIPE_REDIRECT", string(settings{"program": program, "base": base, "provider": provider}.json()))
	preload := `--require "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path) + `"`
	if options := p.Env.Get("NODE_OPTIONS"); !strings.Contains(options, preload) {
		p.setenv("NODE_OPTIONS", strings.TrimSpace(options+" "+preload))
	}
	return path, nil
}

// writeLasting writes a file that stays, for the processes that inherit its path and outlive the run.
func (p *Plan) writeLasting(name, extension string, content []byte) (path string, err error) {
	digest := sha256.Sum256(content)
	path = filepath.Join(p.Folder, fmt.Sprintf("%s-%x%s", name, digest[:6], extension))
	if exists(path) {
		return path, nil
	}
	written, err := p.writeTemporary(extension, content)
	if err != nil {
		return "", err
	}
	return path, os.Rename(written, path)
}
