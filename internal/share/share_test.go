package share

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATenantAloneHasThePoolAndAnotherStillGetsItsShare(t *testing.T) {
	var p Pool
	admitted := func(tenant string) (n int) {
		for p.Claim(tenant).Raise(t.Context(), 1, 100) == nil {
			n++
		}
		return n
	}
	assert.Equal(t, 100, admitted("a"))
	assert.Equal(t, 50, admitted("b"))
}

func TestOfClaimsThatOutgrowThePoolTogetherOneGetsThrough(t *testing.T) {
	var p Pool
	claims := []*Claim{p.Claim("a"), p.Claim("a"), p.Claim("a")}
	for _, c := range claims {
		require.NoError(t, c.Raise(t.Context(), 30, 100))
	}
	require.ErrorIs(t, claims[0].Raise(t.Context(), 1000, 100), ErrFull)
	require.ErrorIs(t, claims[1].Raise(t.Context(), 1000, 100), ErrFull)
	require.NoError(t, claims[2].Raise(t.Context(), 1000, 100))
	assert.NoError(t, p.Claim("a").Raise(t.Context(), 10, 100), "a small one fits beside it")
}

func TestATenantsOnlyClaimWaitsAndIsNotOvertakenByThoseBeyondTheirShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool
		first, admitted := p.Claim("a"), make(chan error, 1)
		require.NoError(t, first.Raise(t.Context(), 1000, 100))
		go func() { admitted <- p.Claim("b").Raise(t.Context(), 1000, 100) }()
		synctest.Wait()
		assert.Empty(t, admitted)
		require.ErrorIs(t, p.Claim("a").Raise(t.Context(), 1, 100), ErrFull)
		first.Release()
		assert.NoError(t, <-admitted)
	})
}

func TestAPoolKeepsItsBoundAndEndsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 100
		var p Pool
		var all sync.WaitGroup
		for i := range 24 {
			tenant := "flood"
			if i < 6 {
				tenant = string(rune('a' + i)) // each of these has one claim at a time
			}
			all.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(i)))
				for range 100 {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(50))*time.Second)
					c := p.Claim(tenant)
					for _, most := range []int{10, 150} {
						began := time.Now()
						if err := c.Raise(ctx, random.IntN(most), limit); tenant != "flood" && time.Since(began) < longestWait {
							assert.NotErrorIs(t, err, ErrFull)
						}
						p.mu.Lock()
						assert.LessOrEqual(t, p.total, limit*3/2)
						p.mu.Unlock()
						time.Sleep(time.Second)
					}
					c.Release()
					cancel()
				}
			})
		}
		all.Wait()
		assert.Zero(t, p.total)
		assert.Empty(t, p.held)
	})
}

func TestAQueueServesTenantsInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue(1)
		var order strings.Builder
		var all sync.WaitGroup
		for tenant := range strings.SplitSeq("aaaaabb", "") {
			all.Go(func() {
				leave, err := q.Enter(t.Context(), tenant, 1)
				assert.NoError(t, err)
				order.WriteString(tenant)
				time.Sleep(time.Second)
				leave()
			})
			synctest.Wait()
		}
		all.Wait()
		assert.Equal(t, "aababaa", order.String())
		assert.Empty(t, q.lines)
	})
}

func TestAClaimDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool
		require.NoError(t, p.Claim("a").Raise(t.Context(), 1000, 100))
		require.ErrorIs(t, p.Claim("b").Raise(t.Context(), 1000, 100), ErrFull)
		assert.NoError(t, p.Claim("b").Raise(t.Context(), 50, 100), "the refused claim holds nothing")
	})
}
