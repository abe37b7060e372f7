package node

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

var headerName = regexp.MustCompile(`^[\w-]*$`)

// readClients reads the headers in which the operator's own clients send their ids.
func (c *Config) readClients(clients *yaml.Node) error {
	return eachMember(clients, "clients", strings.ToLower, func(name, settings *yaml.Node) error {
		client := gateway.Client{Name: name.Value}
		headers := map[string]*string{"sessionheader": &client.Session, "parentheader": &client.Parent, "agentheader": &client.Agent}
		err := eachMember(settings, "the client "+strconv.Quote(name.Value), foldKey, func(key, value *yaml.Node) (err error) {
			header := headers[foldKey(key.Value)]
			if header == nil {
				return fmt.Errorf("line %d: unknown key %q (a client has session-header, parent-header and agent-header)", key.Line, key.Value)
			}
			if *header, err = readText(key, value); err == nil && !headerName.MatchString(*header) {
				err = fmt.Errorf("line %d: %s must be the name of a header, such as X-Chat-Id", key.Line, key.Value)
			}
			return err
		})
		switch {
		case err != nil:
			return err
		case client.Name == "" || !headerName.MatchString(client.Name):
			return fmt.Errorf("line %d: a client's name has only letters, digits, - and _", name.Line)
		case client.Session == "":
			return fmt.Errorf("line %d: the client %q needs a session-header", name.Line, name.Value)
		}
		c.Clients = append(c.Clients, client)
		return nil
	})
}
