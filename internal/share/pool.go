// Package share divides what a gateway has a limited amount of among its tenants.
package share

import (
	"context"
	"errors"
	"sync"
	"time"
)

// longestWait bounds a claim's wait for room, which a slow upload could hold for as long as it liked.
const longestWait = 30 * time.Second

// ErrFull refuses a tenant that wants more than its share of a pool with no room, or has waited too long.
var ErrFull = errors.New("there is no room")

// Pool lends out an amount, such as requests or bytes. Its zero value is ready.
//
// Any tenant may take what is free, up to the limit. A tenant's share is the limit divided by
// the number of tenants that hold any. A claim within that share, or a tenant's only one, may
// take the total to one and a half times the limit, and beyond that it waits for room.
type Pool struct {
	mu sync.Mutex
	// held is by tenant, and includes the claims that wait. Total does not.
	held           map[string]int
	total, waiting int
	// freed is closed when total falls. It is nil until a claim waits.
	freed chan struct{}
}

// Claim is one request's part of a pool. Only one goroutine may use it.
type Claim struct {
	pool   *Pool
	tenant string
	amount int
}

// Claim returns a claim that holds nothing yet.
func (p *Pool) Claim(tenant string) *Claim { return &Claim{pool: p, tenant: tenant} }

// Raise makes the claim hold at least that amount. The error is ctx's or [ErrFull], and after
// one the claim holds nothing: so of several that outgrow the pool together, one gets through.
//
// No claim counts for more than seven eighths of the limit. So one of any size can be served,
// small ones can be served beside it, and a second of its size cannot.
func (c *Claim) Raise(ctx context.Context, amount, limit int) error {
	amount = min(amount, limit-limit/8)
	if amount <= c.amount {
		return nil
	}
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	// While it waits it holds nothing, or two claims could wait for each other.
	p.total -= c.amount
	c.record(amount)
	held := p.held[c.tenant]
	var err error
	switch {
	case held == amount || held <= limit/len(p.held):
		err = p.await(ctx, limit+(limit+1)/2-amount)
	case p.total+amount > limit || p.waiting > 0:
		err = ErrFull
	}
	if err != nil {
		c.record(0)
		p.wake()
		return err
	}
	p.total += amount
	return nil
}

// Lower gives back what the claim holds beyond that amount.
func (c *Claim) Lower(amount int) {
	if amount >= c.amount {
		return
	}
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total -= c.amount - amount
	c.record(amount)
	p.wake()
}

// Split moves up to that amount of the claim to a new one, which can outlast it.
func (c *Claim) Split(amount int) *Claim {
	amount = min(amount, c.amount)
	c.amount -= amount
	return &Claim{c.pool, c.tenant, amount}
}

// Release gives back all that the claim holds.
func (c *Claim) Release() { c.Lower(0) }

// record notes the claim's amount under its tenant. The caller holds mu.
func (c *Claim) record(amount int) {
	p := c.pool
	if p.held == nil {
		p.held = map[string]int{}
	}
	p.held[c.tenant] += amount - c.amount
	c.amount = amount
	if p.held[c.tenant] == 0 {
		delete(p.held, c.tenant)
	}
}

// await returns once total is at most that much. The caller holds mu, which is let go meanwhile.
func (p *Pool) await(ctx context.Context, most int) error {
	if p.total <= most {
		return nil
	}
	p.wake() // for what this claim held before
	ctx, cancel := context.WithTimeoutCause(ctx, longestWait, ErrFull)
	defer cancel()
	for p.total > most {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if p.freed == nil {
			p.freed = make(chan struct{})
		}
		freed := p.freed
		p.waiting++
		p.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		p.mu.Lock()
		p.waiting--
	}
	return nil
}

func (p *Pool) wake() {
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}
