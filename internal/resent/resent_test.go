package resent_test

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/resent"
	"github.com/turnpipe/turnpipe/internal/test/testclient"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

const maxMessages = 50

func byLength(piece []byte, _ int) resent.Weight { return resent.Weight{Memory: len(piece)} }

func parserOf(api wire.API) resent.Parser {
	return func(body engine.JSON) (turn.Request, error) {
		chat, problem := api.Parse(body, maxMessages)
		if problem != nil {
			return turn.Request{}, problem
		}
		return turn.Request{Chat: chat}, nil
	}
}

// read does as the gateway does, and checks a resumed request against the whole body's.
func read(t *testing.T, cache *resent.Cache, name turn.Name, api wire.API, text []byte) (resumed bool) {
	t.Helper()
	var want turn.Request
	whole, err := engine.ParseJSON(text)
	if err == nil {
		want, err = parserOf(api)(whole)
	}
	sent := slices.Clone(text)
	defer clear(sent) // nothing may point into it
	body := cache.Compare(name, api, sent)
	require.GreaterOrEqual(t, body.Known.Memory+len(body.Fresh), len(text))
	defer func() { cache.Keep(name.Subject(), body.Reading) }()
	got, resumed := body.Resume(parserOf(api), maxMessages)
	if !resumed {
		if err == nil {
			body.Remember(&want, whole)
		}
		return false
	}
	require.NoError(t, err, "%s", text)
	if len(got.Chat.Instructions) == 0 {
		got.Chat.Instructions = nil
	}
	if !reflect.DeepEqual(want.Chat, got.Chat) {
		require.Equal(t, want.Chat, got.Chat, "%s", text)
	}
	for i, m := range want.Chat.Messages {
		require.True(t, projections.IdentityOf(m) == got.Identities[i].Identity)
	}
	return true
}

// spoil returns a body with a fault, or with a second history, which is then the one that counts.
func spoil(random *rand.Rand, api wire.API, text []byte) []byte {
	at := random.IntN(len(text))
	switch random.IntN(4) {
	case 0:
		return text[:at]
	case 1:
		return slices.Delete(slices.Clone(text), at, at+1)
	case 2:
		return slices.Insert(slices.Clone(text), at, `"\,:[]{} x`[random.IntN(10)])
	}
	name := api.HistoryName()
	second := `,"` + map[string]string{"messages": `\u006dessages`, "input": "input"}[name] + `":[{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}]}`
	return append(slices.Clone(bytes.TrimSuffix(text, []byte("}"))), second...)
}

func TestAResumedRequestIsTheOneThatItsWholeBodyGives(t *testing.T) {
	t.Parallel()
	for _, api := range testclient.APIs {
		resumed := 0
		for seed := range uint64(100) {
			random := rand.New(rand.NewPCG(seed, 0))
			client, cache := testclient.New(api, random), resent.NewCache(1<<20, byLength)
			for range 30 {
				text := client.Next()
				if random.IntN(3) == 0 {
					read(t, cache, turn.Name{}, api, spoil(random, api, text))
				}
				if read(t, cache, turn.Name{}, api, text) {
					resumed++
				}
			}
		}
		require.Greater(t, resumed, 600, "of 3,000 requests in %s", api.Name())
	}
}

func TestAHistoryThatIsCutShortLetsGoOfItsRest(t *testing.T) {
	t.Parallel()
	api, cache := testclient.APIs[0], resent.NewCache(1<<20, byLength)
	history := func(exchanges int) []byte {
		return []byte(`{"model":"m","messages":[{"role":"user","content":"a"}` +
			strings.Repeat(`,{"role":"assistant","content":"b"},{"role":"user","content":"c"}`, exchanges) + "]}")
	}
	read(t, cache, turn.Name{}, api, history(10))
	req, resumed := cache.Compare(turn.Name{}, api, history(10)).Resume(parserOf(api), maxMessages)
	require.True(t, resumed)
	remembered := weak.Make(&req.Chat.Messages[10].Content[0])

	require.True(t, read(t, cache, turn.Name{}, api, history(2)))
	runtime.GC()
	require.Nil(t, remembered.Value(), "the cache no longer counts it")
	runtime.KeepAlive(cache)
}

func TestNothingIsSharedWithAnotherTenantOrKeptPastTheBound(t *testing.T) {
	t.Parallel()
	api, cache := testclient.APIs[0], resent.NewCache(16<<10, byLength)
	text := []byte(`{"model":"m","messages":[{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"},` +
		`{"role":"assistant","content":"d"},{"role":"user","content":"e"}]}`)
	require.False(t, read(t, cache, turn.Name{Tenant: "first"}, api, text))
	require.True(t, read(t, cache, turn.Name{Tenant: "first"}, api, text))
	for tenant := range 26 {
		require.False(t, read(t, cache, turn.Name{Tenant: string(rune('a' + tenant))}, api, text))
	}
	require.False(t, read(t, cache, turn.Name{Tenant: "first"}, api, text))
}
