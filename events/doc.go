// Package events defines the facts that a session's log holds, the frames that
// carry them, and the subjects they are stored under.
//
// The JSON form of everything here is the log format. It may gain fields and
// event types; what it has written must decode for good.
//
// A frame's prev is the first 128 bits of the previous frame's SHA-256. A frame of a later format stops
// its session as needing an upgrade, and not as damaged.
//
// A plan says how many messages it shares with the prompt before, and then lists ranges of entries and
// hashes of literals, which are stored once. It also holds the model's limits, as a literal. A plan
// that continues a provider's thread still lists all that the model sees, and says how much of it is
// not sent.
//
// A rewrite's replacement hangs from its original's parent, and the entries after it move onto it with
// their ids, so they are not copied. A notice is a durable call to an engine that is not for a commit,
// and a tombstone carries those that are still owed. An import is one frame, so it is all there or not
// at all. A sub-agent's fork names a frame of its parent's log, and is given a copy before that is
// deleted.
package events
