// Package archive works on a deployment's log as a whole, while it serves: it backs the
// log up, restores it, verifies it, and rebuilds the projections from it.
//
// # Backups
//
// A backup reads the streams in rounds, until a round has no fork and no deletion. So a fork always has
// its parent's frames or its own copy. docs/reference/formats.md has the format.
//
// # Mending
//
// JetStream hides a record that fails its checksum. After a crash it also cuts the block file off
// there, with every session's later frames in it. So at each start a node reads all of its block files
// before JetStream does. That needs no projections, and adds nothing to a turn.
//
//   - A last write that a crash left unfinished is left for JetStream to drop. It was never
//     acknowledged.
//   - One flipped bit is put back, where it can be found.
//   - Other damage to one frame or large body is blanked, if other records confirm its session.
//     Projections that still have all of that session serve it until a rebuild.
//   - Anything else stops the start, and the file is left as it is. A cluster's node also refuses the
//     third case, since the other nodes have what it would lose.
//
// If JetStream announces a cut while the node runs, the node first puts the bit back, or else saves the
// bytes in damaged/. A deletion takes that session's bytes out of those reports, with any whose session
// cannot be told.
//
// A single node marks how far each stream has reached, once a second and at a stop, without a sync. A
// stream that is short of its mark is reported as records_cut, and the node refuses to start unless its
// projections can say whose frames are missing. A gap is a stream whose sequences do not add up to its
// frames' numbers, where a tombstone numbered n stands for n-1 frames. Projections that are ahead of a
// replicated log are discarded at the start, since its leader may only have been behind.
//
// # Erasure
//
// JetStream only hides a record that it removes. Its secure erase cannot reach a hidden one, so it does
// nothing for earlier deletions or for Raft's logs, and it rewrites a whole block file for each record.
// It is used only for an external server, whose files are out of reach: see [store.Config.Erase].
// Encryption with a key for each session would leave those keys to be erased from a replicated store in
// the same way, and would not cover format 1. So each node overwrites its own files, every three seconds:
//
//   - In a stream's blocks, the records before a tombstone on its subject become spaces, in place, with
//     valid checksums. The blocks are the only list of what remains to do, so a crash loses none of it,
//     and a node that was down or a folder of an earlier release catches up. erasing.json names the
//     records in hand, and a start finishes those.
//   - Raft's logs get the same, for the entries that a snapshot has dropped. JetStream takes one within
//     three minutes, which is why a cluster takes longer.
//   - In the projections, free pages are zeroed, since bbolt changes no page in place. A file that is
//     over half free is copied into a new one.
//
// The projections list new tombstones, and each node finishes what a crash may have left undone after
// one: the removal of the records and of the large bodies. A node indexes the bodies by session, so a
// deletion lists only its own. Pieces that no body claims for 20 s are deleted.
package archive
