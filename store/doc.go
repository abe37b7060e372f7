// Package store keeps the sessions' logs in JetStream.
//
// Each session is one literal subject of one stream, and every append states the
// sequence it expects that subject to end at. That check is the only lock that
// writers need: of two that race, one wins and the other gets [ErrConflict].
//
// Several events share a message because a JetStream atomic batch costs five or six syncs, and a
// message one. An append that times out is sent again, and a conflict after that is settled by reading
// what was stored. JetStream's own message ids are not used for deduplication, since they expire.
// Stream sequences are never identities.
//
// A follower reads the log through a consumer. In a cluster that lives on one node and is slow to
// replace, so when it falls silent the follower asks the leader for records one by one.
package store
