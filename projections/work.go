package projections

import (
	"maps"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Lease is a lease that has been accepted and not released.
type Lease struct {
	ID string `json:"id"`
	events.LeaseAccepted
}

// Child is a sub-agent, as its parent knows it. Its key is in its own log: see [Head.AsChild].
type Child struct {
	events.SubagentPrepared
	Prepared time.Time `json:"prepared"`
	Started  bool      `json:"started,omitempty"`
	// Ended and Reason are set only in [Session.Subagents].
	Ended  bool             `json:"ended,omitempty"`
	Reason engine.EndReason `json:"reason,omitempty"`
}

// Unsettled reports whether the session has work that someone has to finish.
func (h *Head) Unsettled() bool {
	timed := slices.ContainsFunc(h.Children, func(c Child) bool { return !c.Started || !c.Expires.IsZero() })
	holdsKey := !h.Exists() && len(h.Held) > 0
	return h.Damage == "" && (h.Turn.ID != "" || len(h.Leases) > 0 || len(h.Owed) > 0 || len(h.Notices) > 0 || timed || holdsKey)
}

// AsChild returns what the log has of a tenant's child with that id, which is nothing once that has been erased.
func (h *Head) AsChild(tenant, id string) events.HeldKey {
	if h.ID == id && h.Tenant == tenant {
		return events.HeldKey{Key: h.Key}
	}
	for _, held := range h.Held {
		if held.ChildID == id && (held.Key == "" || events.Subject(tenant, held.Key) == h.Subject) {
			return held
		}
	}
	return events.HeldKey{}
}

// Holds reports whether the lease with that id is still held at that time.
func (h *Head) Holds(lease string, now time.Time) bool {
	return slices.ContainsFunc(h.Leases, func(l Lease) bool { return l.ID == lease && now.Before(l.Expires) })
}

// applyWork applies the events that keep track of outstanding work, and reports
// whether e is one.
func (h *Head) applyWork(e events.Event) bool {
	switch d := e.Data.(type) {
	case *events.Claimed:
		h.Holder = d.Holder
	case *events.EngineAdvanced:
		if h.Owed[d.Engine] <= d.Through {
			h.Owed = maps.Clone(h.Owed)
			if delete(h.Owed, d.Engine); len(h.Owed) == 0 {
				h.Owed = nil // as it is when read from the file
			}
		}
	case *events.LeaseAccepted:
		h.Leases = append(slices.Clip(h.Leases), Lease{ID: e.ID, LeaseAccepted: *d})
	case *events.LeaseRenewed:
		h.Leases = changed(h.Leases, Lease.key, d.Lease, func(l *Lease) { l.Expires = d.Expires })
	case *events.LeaseReleased:
		h.Leases = without(h.Leases, Lease.key, d.Lease)
	case *events.NoticeOwed:
		h.Notices = append(slices.Clip(h.Notices), d.Notice)
	case *events.EngineFailed:
		h.Notices = changed(h.Notices, noticeKey, d.Notice, func(n *events.Notice) { n.Failures++ })
	case *events.NoticeSettled:
		h.Notices = without(h.Notices, noticeKey, d.Notice)
	case *events.KeyHeld:
		h.Held = append(slices.Clip(h.Held), d.HeldKey)
	case *events.SubagentPrepared:
		h.Children = append(slices.Clip(h.Children), Child{SubagentPrepared: *d, Prepared: e.Time()})
	case *events.SubagentStarted:
		h.Children = changed(h.Children, Child.key, d.ChildID, func(c *Child) { c.Started = true })
	case *events.SubagentEnded:
		h.Children = without(h.Children, Child.key, d.ChildID)
	default:
		return false
	}
	return true
}

func (l Lease) key() string            { return l.ID }
func (c Child) key() string            { return c.ChildID }
func heldFor(k events.HeldKey) string  { return k.ChildID }
func noticeKey(n events.Notice) string { return n.ID }

// changed and without leave list as it is, since copies of the head share it.
func changed[T any](list []T, keyOf func(T) string, key string, change func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		if keyOf(list[i]) == key {
			change(&list[i])
		}
	}
	return list
}

func without[T any](list []T, keyOf func(T) string, key string) (rest []T) {
	for _, item := range list {
		if keyOf(item) != key {
			rest = append(rest, item)
		}
	}
	return rest
}
