package e2e

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/turnpipe/turnpipe/"

// jsontext is the one package outside the standard library that engine may import.
const jsontext = "github.com/go-json-experiment/json/jsontext"

// layers lists the packages. Each imports only from rows above its own.
var layers = [][]string{
	{"engine"},
	{"events", "engine/transcript", "engine/tokens", "internal/textfile", "internal/process", "internal/openai"},
	{"store", "projections", "legacy", "internal/provider", "internal/render", "internal/peers", "internal/logfile"},
	{"internal/bus/protocol"},
	{"enginebus", "internal/bus", "internal/turn"},
	{"internal/registry", "internal/conformance", "internal/archive", "internal/importer", "internal/eval"},
	{"plugins/internal/*"},
	{"handlers", "plugins/*", "internal/replay", "internal/inspector"},
	{"internal/replay/whatif"},
	{"internal/gateway", "engine/enginetest"},
	{"internal/node"},
	{"internal/demo", "internal/bench"},
	{"cmd/pipeline"},
	{"internal/testmodel", "internal/testnats", "internal/bareengine"},
	{"internal/testnode", "internal/e2e"},
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(row []string) bool {
		return slices.ContainsFunc(row, func(pattern string) bool {
			matched, _ := path.Match(pattern, pkg)
			return matched
		})
	})
}

func TestPackagesImportOnlyFromRowsAbove(t *testing.T) {
	t.Parallel()
	files := 0
	require.NoError(t, filepath.WalkDir("../..", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "testdata" || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		require.NoError(t, err)
		pkg := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(file)), "../../")
		require.NotEqual(t, -1, layerOf(pkg), "%s has no row", pkg)
		for _, spec := range parsed.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			ours, isOurs := strings.CutPrefix(imported, module)
			assert.False(t, isOurs && layerOf(ours) >= layerOf(pkg), "%s imports %s", file, ours)
			assert.False(t, strings.HasPrefix(pkg, "plugins/") && strings.HasPrefix(ours, "internal/"), "%s imports %s", file, ours)
			assert.False(t, pkg == "engine" && strings.Contains(imported, ".") && imported != jsontext, "%s imports %s", file, imported)
			if strings.Contains(imported, "nats-server") {
				assert.Contains(t, []string{"internal/node", "internal/testnats", "internal/bareengine"}, pkg)
			}
		}
		files++
		return nil
	}))
	assert.Greater(t, files, 50)
}
