// Package owner keeps a gateway that has no token configured to the user who runs it.
//
// Where the system says whose a connection is, that user needs nothing. Elsewhere the proof is
// a token in the data folder, which only that user can read.
//
// The kernel is asked once for each connection. Each listener's token ends with that listener, and a
// client reads it before it connects, so whoever has taken over the port can only get a token that
// opens nothing.
package owner
