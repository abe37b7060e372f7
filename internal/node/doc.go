// Package node is one running gateway: its configuration, its embedded NATS, and
// the wiring of all the other packages.
//
// # A full disk
//
// Deleting has to write before it frees anything. The file "reserve" holds the space for that: a
// quarter of the disk, up to 16 MiB, and 1 to 8 MiB while more than 4 GiB are free. It is lent for
// seconds at a time. If a write does meet the end of the disk, or any other error, JetStream stops, and
// the node starts its embedded NATS again as soon as a write works.
//
// A cluster's full node stops its replica. It catches up, and erases what was deleted meanwhile, once
// its disk has room, or about three minutes after deletions have made the log smaller than its copy. If
// two nodes are full, or one is full and one is down, every node refuses turns, which leaves room for
// deletions.
//
// On an external NATS the reserve is 2 MiB in the stream OBJ_PIPELINE_BODIES, so deletions and starts
// work even if another user has filled the account. Under a small limit, the margin and the reserve are
// each an eighth of it. The server's max_file_store cannot be read, so there turns stop at the first
// write that it refuses.
//
// # Other choices
//
// Built-in engines run on a second NATS server, because a queue of a node's own inside the cluster
// would need the cluster's leader to create it, and would outlive the process. A worker's queue has
// three replicas.
//
// Each gateway examines itself, and is not ready while one of its own findings would fail turns.
// status, doctor and the inspector show every gateway's findings.
//
// A request without a session has only its own span in a trace, and calls that recovery makes start
// traces of their own. Only the setting turns traces on, and a stop gives the collector half a second.
package node
