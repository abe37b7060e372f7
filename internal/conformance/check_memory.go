package conformance

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// checkSearch asks as a tenant of its own, so it needs to find nothing.
func checkSearch(ctx context.Context, t *trial) error {
	s := t.session()
	s.twice = true
	for _, text := range []string{openQuestion, "", `"unbalanced (* 你好`} {
		query := engine.MemoryQuery{Query: text, Limit: 2, TokenBudget: 200, Tenant: "check-" + rand.Text()}
		result, err := send[engine.MemoryResult](ctx, s, s.request(protocol.Search, query))
		switch size := tokens.Text(result.SystemPromptAddition); {
		case err != nil:
			return fmt.Errorf("for the query %q, %w. A query can be any text: answer no hits if nothing matches", text, err)
		case len(result.Hits) > query.Limit:
			return fmt.Errorf("search returned %d hits for a limit of %d. Return only the best", len(result.Hits), query.Limit)
		case size > query.TokenBudget:
			return fmt.Errorf("search returned a systemPromptAddition of %d tokens for a tokenBudget of %d. "+
				"Shorten it, or leave it out and the host makes one from the hits", size, query.TokenBudget)
		}
	}
	return nil
}
