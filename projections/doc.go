// Package projections folds a session's events into views: a small [Head] for
// every session, the whole [Session] for those in use, and a bbolt [DB] that
// indexes the log.
//
// Everything here can be rebuilt from the log. The folds read no clock and do no
// I/O, so the live path, recovery and replay all get the same state.
//
// One follower applies the log to a tail in memory, which reads see at once. For a frame that this
// process wrote it takes the writer's decoding, if the log gives the same bytes. The tail goes to bbolt
// with its checkpoint in the same transaction. The file holds each session's frames because reading one
// subject out of a large stream is slow. It also holds a receipt for each idempotency key: the digest
// of its messages and the frame of its reply. It is rebuilt whenever a build reads other events.
//
// A frame with a large body takes seconds to fetch and decode. So its session's records are held and
// applied beside the follower, and other sessions' pass them. The checkpoint stays before the first
// held record, and a record that comes again after a crash is known by its session's head. A list of
// sessions waits for held records. So does a request with no id whose history is found nowhere else,
// since they may be its own.
//
// Each value has a checksum, and each bucket the total of those. All are checked at the start, except
// that above 128 MiB the copies of frames are checked as they are read.
package projections
