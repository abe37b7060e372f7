package node

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

// readTokens reads the file's tokens. Its errors quote nothing from the file, since a
// token may have been typed in any place.
func (c *Config) readTokens(list *yaml.Node, getenv func(string) string) error {
	if list.Kind != yaml.SequenceNode && !isNull(list) {
		return fmt.Errorf("line %d: tokens must be a list, such as [{token-env: PIPELINE_TOKEN_ACME, scope: client, tenant: acme}]", list.Line)
	}
	for _, entry := range list.Content {
		fields := map[string]string{}
		err := eachMember(cmp.Or(entry.Alias, entry), "each of tokens", foldKey, func(key, value *yaml.Node) (err error) {
			name := foldKey(key.Value)
			if !slices.Contains([]string{"token", "tokenenv", "scope", "tenant"}, name) {
				return fmt.Errorf("line %d: unknown key (each of tokens has token or token-env, scope and tenant)", key.Line)
			}
			fields[name], err = readText(key, value)
			return err
		})
		if err != nil {
			return err
		}
		token, err := parseToken(fields, getenv)
		if err == nil && slices.ContainsFunc(c.allTokens(), func(t gateway.Token) bool { return t.Secret == token.Secret }) {
			err = errors.New("this token is the same as an earlier one, or as PIPELINE_TOKEN")
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", entry.Line, err)
		}
		c.Tokens = append(c.Tokens, token)
	}
	return nil
}

func parseToken(fields map[string]string, getenv func(string) string) (gateway.Token, error) {
	secret, variable, scope := fields["token"], fields["tokenenv"], fields["scope"]
	if variable != "" {
		secret = getenv(variable)
	}
	token := gateway.Token{Secret: strings.TrimSpace(secret), Admin: scope == "admin", Tenant: fields["tenant"]}
	switch {
	case (fields["token"] == "") == (variable == ""):
		return token, errors.New("give either token or token-env")
	case variable != "" && !strings.HasPrefix(variable, "PIPELINE_"):
		return token, errors.New("token-env must name a variable that starts with PIPELINE_, since plugins' commands inherit all others")
	case token.Secret == "":
		return token, errors.New("the token is blank, or its variable is not set")
	case strings.ContainsFunc(token.Secret, unicode.IsControl):
		return token, errors.New("the token has a line break or another control character")
	case scope != "client" && scope != "admin":
		return token, errors.New("scope must be client or admin")
	}
	return token, gateway.CheckTenant(token.Tenant)
}

// allTokens includes PIPELINE_TOKEN.
func (c *Config) allTokens() []gateway.Token {
	if token := strings.TrimSpace(c.Token); token != "" {
		return append(slices.Clip(c.Tokens), gateway.Token{Secret: token, Admin: true})
	}
	return c.Tokens
}
