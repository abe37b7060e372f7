package gateway

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

type documentedParameter struct {
	Ref      string `yaml:"$ref"`
	Name, In string
}

type documentedOperation struct {
	ID string `yaml:"operationId"`
	// Security is nil where the document's default applies.
	Security *[]map[string][]string
}

type documentedPath struct {
	Ref        string `yaml:"$ref"`
	Parameters []documentedParameter
	Operations map[string]documentedOperation `yaml:",inline"`
}

func (o documentedOperation) audience() audience {
	switch {
	case o.Security == nil:
		return clients
	case len(*o.Security) == 0:
		return anyone
	case strings.Join((*o.Security)[0]["token"], ",") == "admin":
		return admins
	}
	return clients
}

// The test in internal/test/e2e holds the document's schemas against real traffic.
func TestTheOpenAPIDocumentHasExactlyTheRoutes(t *testing.T) {
	text, err := os.ReadFile("../../docs/openapi.yaml")
	require.NoError(t, err)
	var document struct {
		Paths      map[string]documentedPath
		Components struct {
			Parameters map[string]documentedParameter
			PathItems  map[string]documentedPath `yaml:"pathItems"`
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &document))

	documented, ids := map[string]audience{}, map[string]bool{}
	for path, item := range document.Paths {
		name, shared := strings.CutPrefix(item.Ref, "#/components/pathItems/")
		if shared {
			item = document.Components.PathItems[name]
		}
		var declared []string
		for _, p := range item.Parameters {
			if p.Ref != "" {
				p = document.Components.Parameters[strings.TrimPrefix(p.Ref, "#/components/parameters/")]
			}
			if p.In == "path" {
				declared = append(declared, "{"+p.Name+"}")
			}
		}
		assert.Equal(t, regexp.MustCompile(`\{\w+\}`).FindAllString(path, -1), declared, "the parameters of %s", path)
		for method, operation := range item.Operations {
			documented[strings.ToUpper(method)+" "+path] = operation.audience()
			assert.False(t, operation.ID == "" && !shared || ids[operation.ID], "%s %s needs an operationId of its own", method, path)
			ids[operation.ID] = operation.ID != ""
		}
	}

	served := map[string]audience{}
	for who, routes := range new(Gateway).routes() {
		for path, handlers := range routes {
			for method := range handlers {
				served[method+" "+strings.Replace(path, "...}", "}", 1)] = who
			}
		}
	}
	assert.Equal(t, served, documented)
}
