// Package sessions keeps the live sessions of one host: it loads them from a journal, caches
// them, queues their requests, writes to them, lends them under leases, and settles with other
// hosts whose turn it is. It knows nothing of engines or models.
//
// A holder is one run of a gateway, by a name that is never reused. A claim is its right to advance a
// session, until the next claim. The turn lock orders a session's requests within one gateway, for
// fairness: only appends give safety.
//
// Every change is a guard and a decision. The decision is made on the latest state, and made again if
// another writer wins. The guard says what else must hold: nothing, a claim, a lease, or that no other
// gateway is at work there. A deposed leader can refuse a frame that its successor stores, so a writer
// that has lost a race first looks for its own frame.
//
// A note is an event that waits for the session's next frame. A gateway that has made a commit's calls
// hands its unwritten notes to the one that asks about them, so a turn that changes nodes still costs
// two writes. A session's sweeper is the gateway that claimed it last, or one picked by a hash if that
// has gone.
package sessions
