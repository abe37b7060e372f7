package backend

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
)

func TestALessonIsItsTenantsAloneAndExpires(t *testing.T) {
	for _, lesson := range []turn.Lesson{{Window: 300}, {MaxOutput: 300, NeedsOutputCap: true}, {Refused: "seed\n"}, {TruncatedTo: 4096, TruncatedFrom: 9000}} {
		r, skip := routerTo(t, Config{}, http.NotFound)
		a, b, untaught := r.ForTenant("a", nil), r.ForTenant("b", nil), r.Describe("m")
		a.Learn("m", lesson)
		for i := range 2 * maxLearnedModels {
			b.Learn(fmt.Sprint(i), lesson)
		}
		assert.NotEqual(t, untaught, a.For(&Caller{}).Describe("m"), lesson)
		assert.Equal(t, untaught, b.Describe("m"), lesson)
		assert.Equal(t, untaught, b.Describe("0"), "the oldest has made room")
		skip(lessonLasts)
		assert.Equal(t, untaught, a.Describe("m"), lesson)
	}
}

func TestAClientsHeadersCannotSpoilWhatAServerTellsAll(t *testing.T) {
	r, _ := routerTo(t, Config{API: APIAnthropic}, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Anthropic-Version") == "wrong" {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, `{"data":[{"id":"m","max_input_tokens":5000}]}`)
	})
	r.ForTenant("a", nil).For(&Caller{API: anthropic.API, Model: "m", Header: http.Header{"Anthropic-Version": {"wrong"}}}).Discover(t.Context(), "m")
	assert.Equal(t, 5000, discovered(t, r.ForTenant("b", nil), "m").window)
}

func TestALimitIsBelievedOnlyIfTheRequestBearsItOut(t *testing.T) {
	const claim = "maximum context length is 300 tokens"
	long := `"text":"` + strings.Repeat("word ", 1000) + `"`
	overflow, refused := wire.Failure{Kind: wire.KindOverflow}, wire.Failure{Kind: wire.KindRefused}
	believed := wire.Failure{Kind: wire.KindOverflow, Limit: 300}
	for _, tc := range []struct {
		name, said, members string
		want                wire.Failure
	}{
		{"a long request", "This model's " + claim, long, believed},
		{"a short one", "This model's " + claim, `"text":"hi"`, overflow},
		{"with a large cap", "This model's " + claim, `"max_tokens":299`, believed},
		{"that continues a thread", "This model's " + claim, `"previous_response_id":"r"`, believed},
		{"that the provider has counted", claim + ". Your messages resulted in 900 tokens", `"text":"hi"`, believed},
		{"about windows", "This model's " + claim, long + `,"more":"what is the maximum context length of 300 models?"`, believed},
		{"a field's name", "Unrecognized request argument supplied: " + claim, long + `,"` + claim + `":1`, refused},
		{"with escapes", "Unknown parameter: " + claim, long + `,"maximum context length is \u0033\u00300 tokens":1`, refused},
		{"a value, cut short", "No voice is called 'Maximum_context_length is 8,192 tok...'", long + `,"voice":"Maximum_context_length is 8,192 tokens"`, overflow},
		{"an output cap", "Unknown parameter: max_tokens must be at most 300", `"max_tokens must be at most 300":1`, refused},
		{"a real one", "max_tokens: 9000 > 300, which is the maximum", `"max_tokens":9000`, wire.Failure{Kind: wire.KindRefused, Cause: wire.CauseOutputCap, Allowed: 300}},
	} {
		e := parseError(http.StatusBadRequest, []byte(tc.said))
		assert.NotZero(t, e.Limit+e.Allowed, tc.name)
		disbelieve(e, []byte("{"+tc.members+"}"))
		assert.Equal(t, tc.want, wire.Failure{Kind: e.Kind, Cause: e.Cause, Limit: e.Limit, Allowed: e.Allowed}, tc.name)
	}
	e := parseError(http.StatusInternalServerError, []byte("Unknown role: the KV cache is full"))
	disbelieve(e, []byte(`{"role":"the KV cache is full"}`))
	assert.Empty(t, e.Cause)
}
