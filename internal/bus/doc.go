// Package bus is the calling end of the engine bus: a gateway's queues, its roster of
// workers, and the clients through which it calls engines.
//
// Each lifecycle point has its own pull consumer. A call carries the context's id, its length and its
// newest entries. A worker in another process caches the rest and pages in what it lacks, and a
// built-in one borrows the gateway's.
//
// The gateway sends itself echoes along the way that heartbeats take, and counts a worker gone when six
// have come back since its last heartbeat. While the bus is in trouble no echo comes back, so no engine
// is blamed for that.
package bus
