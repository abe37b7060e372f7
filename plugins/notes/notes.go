package notes

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

// ID is the plugin's id, unless its [Config] gives another.
const ID = "notes"

const (
	tenantsFolder = "tenants"
	// maxShelves bounds the tenants whose index is kept.
	maxShelves = 64

	defaultHits = 8
	// hitTokens allows for the framing of a hit, and headingTokens for that of them all.
	hitTokens, headingTokens = 6, 30
)

// Config shapes the plugin.
type Config struct {
	ID string
	// Dir is the folder. It need not exist yet.
	Dir string
	// Logger is slog's default if nil.
	Logger *slog.Logger
}

// New returns the plugin, for a gateway to build in or for [enginebus.ServeMemory].
func New(cfg Config) engine.Memory {
	cfg.ID, cfg.Logger = cmp.Or(cfg.ID, ID), cmp.Or(cfg.Logger, slog.Default())
	shelves, _ := lru.New[string, *shelf](maxShelves) // fails only for a size below 1
	return &notes{cfg, shelves}
}

type notes struct {
	cfg     Config
	shelves *lru.Cache[string, *shelf]
}

func (n *notes) Info() engine.Info { return engine.Info{ID: n.cfg.ID, Name: "Notes", Version: "1"} }

// Search returns only as many hits as the budget has room for, so that none is cut.
func (n *notes) Search(ctx context.Context, q engine.MemoryQuery) (engine.MemoryResult, error) {
	result, room := engine.MemoryResult{Hits: []engine.MemoryHit{}}, q.TokenBudget-headingTokens
	for _, hit := range n.shelfOf(q.Tenant).search(ctx, q.Query, cmp.Or(max(0, q.Limit), defaultHits)) {
		size := tokens.Text(hit.Text) + strings.Count(hit.Text, "\n") + tokens.Text(hit.Source) + hitTokens
		if q.TokenBudget <= 0 || size <= room || len(result.Hits) == 0 {
			result.Hits, room = append(result.Hits, hit), room-size
		}
	}
	return result, nil
}

func (n *notes) shelfOf(tenant string) *shelf {
	if s, kept := n.shelves.Get(tenant); kept {
		return s
	}
	s := &shelf{dir: n.cfg.Dir, hidden: tenantsFolder, logger: n.cfg.Logger, looking: semaphore.NewWeighted(1)}
	if tenant != "" {
		s.dir, s.hidden = filepath.Join(n.cfg.Dir, tenantsFolder, folderName(tenant)), ""
	}
	n.shelves.Add(tenant, s)
	return s
}

// folderName gives each tenant a name of its own, on a disk that ignores case too.
func folderName(tenant string) string {
	var name strings.Builder
	for _, c := range []byte(tenant) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			name.WriteByte(c)
		} else {
			fmt.Fprintf(&name, "%%%02x", c)
		}
	}
	return name.String()
}
