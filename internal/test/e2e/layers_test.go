package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/turnpipe/turnpipe/"

// A rule forbids the packages that match from to import any that matches banned. Patterns are
// regular expressions for a whole path, which for our own packages lacks the module.
type importRule struct{ why, from, except, banned string }

const (
	transport = `net|net/.*|os/exec|github.com/nats-io/.*|store|internal/(backend|gateway|node)(/.*)?`
	anyAPI    = `internal/wire/.+|github.com/tidwall/.*`
	forTests  = `internal/test/.*`
)

var importRules = []importRule{
	{why: "an engine's messages need nothing of ours", from: `engine`, banned: `(events|store|projections|legacy|handlers|enginebus|internal/.*)`},
	{why: "an engine's author compiles no gateway", from: `enginebus|engine/(tokens|transcript)|legacy`, banned: `events|store|projections|handlers|internal/(bus|wire|turn|registry|sessions|backend).*`, except: `internal/bus/protocol`},
	{why: "plugins show what any author can write", from: `plugins/.*`, banned: `internal/.*|handlers|store|projections`},
	{why: "the machine does no I/O and has no chance", from: `internal/turn`, banned: transport + `|os|io|log/slog|sync|math/rand.*|crypto/rand|go.etcd.io/.*|internal/(bus|sessions).*`},
	{why: "the host runs in memory too", from: `handlers`, banned: transport + `|go.etcd.io/.*`},
	{why: "the core knows no API's JSON", from: `events|projections|handlers|internal/(turn|sessions|wire)`, banned: anyAPI},
	{why: "an API's package only translates", from: `internal/wire(/.*)?`, banned: `github.com/nats-io/.*|store|projections|handlers|internal/(turn|sessions|backend|gateway|node)`},
	{why: "only the node embeds a server, and manages its cluster", from: `.*`, banned: `github.com/nats-io/nats-server/.*`, except: `internal/(node|members)|` + forTests},
	{why: "the product holds no test code", from: `.*`, banned: forTests, except: forTests},
}

func matches(pattern, path string) bool {
	return pattern != "" && regexp.MustCompile("^("+pattern+")$").MatchString(path)
}

// breaks takes except for either side, but not for a package that imports its own kind.
func (r importRule) breaks(pkg, imported string) bool {
	excepted := matches(r.except, pkg) || matches(r.except, imported) && r.except != r.banned
	return matches(r.from, pkg) && matches(r.banned, imported) && !excepted
}

func TestImportsKeepToTheRules(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = "../../.."
	listed, err := list.Output()
	require.NoError(t, err)
	applied := map[string]bool{}
	for line := range strings.Lines(strings.ReplaceAll(string(listed), module, "")) {
		paths := strings.Fields(line)
		for _, rule := range importRules {
			applied[rule.why] = applied[rule.why] || matches(rule.from, paths[0])
			for _, imported := range paths[1:] {
				assert.False(t, rule.breaks(paths[0], imported), "%s imports %s, but %s", paths[0], imported, rule.why)
			}
		}
	}
	for _, rule := range importRules {
		assert.True(t, applied[rule.why], "no package is subject to the rule that %s", rule.why)
	}
}
