// Package members looks after the membership of an embedded cluster: who is in it, where
// the copies are, and how a node is taken out.
//
// JetStream adds any server that connects, removes one when asked, and moves the copies.
// This package decides when a removal is safe, and keeps out a node that has been removed
// or whose name is taken.
//
// JetStream forgets a removal after five minutes. So the nodes pass round a list of the removed, each
// keeps it in its folder, and one that finds itself there stops. The cluster's leader takes each step
// of a removal.
package members
