package node

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/internal/backend"
)

const upstreamHeaders = "upstream-headers"

// readHeaders turns the file's mapping of headers into the lines that a variable would have.
// No error here quotes a header, since a slip of the pen can put a secret in its name.
func readHeaders(mapping *yaml.Node) (lines string, err error) {
	err = eachMember(mapping, "headers", strings.ToLower, func(name, value *yaml.Node) error {
		text := strings.TrimSpace(value.Value)
		if value.Kind != yaml.ScalarNode || isNull(value) || strings.ContainsAny(name.Value, ":\n") || strings.Contains(text, "\n") {
			return fmt.Errorf("line %d: a header is a name and one line of text, such as api-key: \"${PIPELINE_KEY}\"", name.Line)
		}
		lines += name.Value + ": " + text + "\n"
		return nil
	})
	return lines, err
}

// readUpstreamHeaders lets the variable win over the file.
func (c *Config) readUpstreamHeaders(mapping *yaml.Node) error {
	lines, err := readHeaders(mapping)
	c.headerLines = cmp.Or(c.headerLines, lines)
	return err
}

func (c *Config) settleHeaders(getenv func(string) string) (err error) {
	if c.headerLines == "" {
		return nil
	}
	if c.Upstream.BaseURL == "" {
		return errors.New(upstreamHeaders + " is for upstream, which is not set")
	}
	if c.Upstream.Headers, err = parseHeaders(c.headerLines, getenv); err != nil {
		return fmt.Errorf("%s: %w", upstreamHeaders, err)
	}
	return nil
}

// parseHeaders reads lines of "Name: value". It returns nil if there are none.
func parseHeaders(lines string, getenv func(string) string) (http.Header, error) {
	if lines == "" {
		return nil, nil //nolint:nilnil // a nil header is an empty one
	}
	header := http.Header{}
	for line := range strings.Lines(lines) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		name, value, found := strings.Cut(line, ":")
		if !found {
			return nil, errors.New("each line is a header's name, a colon and its value")
		}
		value, err := expand(strings.TrimSpace(value), getenv)
		if err != nil {
			return nil, err
		}
		header.Add(strings.TrimSpace(name), value)
	}
	return header, backend.CheckHeaders(header)
}

// formatHeaders undoes parseHeaders.
func formatHeaders(header http.Header) string {
	var lines strings.Builder
	_ = header.Write(&lines) // a builder takes everything
	return lines.String()
}

var variableReference = regexp.MustCompile(`\$\{\w+\}`)

// expand replaces each ${PIPELINE_NAME} with that variable.
func expand(text string, getenv func(string) string) (expanded string, err error) {
	expanded = variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		name := strings.Trim(reference, "${}")
		if !strings.HasPrefix(name, "PIPELINE_") {
			err = errors.New("a variable's name must start with PIPELINE_, since commands inherit all others")
			return ""
		}
		value := strings.TrimSpace(getenv(name))
		if value == "" {
			err = fmt.Errorf("the variable %s is not set", name)
		}
		return value
	})
	return expanded, err
}
