package backend

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
)

func TestBetasAreMergedAndOtherHeadersReplacedAndHidden(t *testing.T) {
	given := http.Header{"anthropic-beta": {"ours-2026, both"}, "authorization": {"Bearer abc"}, "x-team": {"0123456789"}}
	c := serve(t, Config{API: APIAnthropic, ClientKey: true, Headers: given}, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, []string{"Bearer abc"}, r.Header["Authorization"])
		http.Error(w, fmt.Sprint(r.Header["Anthropic-Beta"], " abc ", r.Header["X-Team"]), http.StatusBadRequest)
	})
	caller := &Caller{API: anthropic.API, Header: http.Header{"Anthropic-Beta": {"theirs,both"}, "Authorization": {"Bearer theirs"}}}
	_, err := c.as(caller).Complete(t.Context(), wire.Call{})
	assert.EqualError(t, err, "[theirs,both,ours-2026] [redacted] [[redacted]]")
}
