// Package gateway is the HTTP surface: the models' APIs with sessions behind them,
// and the routes that read and manage those sessions.
//
// # Admission by memory
//
// Only bytes that have arrived count towards a limit, whatever Content-Length says, and they count
// until the reply ends. Memory is estimated before a body is parsed, from its size and its numbers of
// messages, objects and values: a long history of text is about 16 times its size, and a short message
// 8 KB. The limit on JSON objects keeps any body from costing much more than a full history. A third of
// the estimate stays counted while the model answers. An import counts its bytes towards
// max-inflight-bytes, and its text towards max-inflight-memory.
//
// A request also brings its session into memory. So it counts for at least 3 KB an entry and twice the
// size of the log, and twice more until the model is called, unless another request for that session
// already does. A request for a past prompt, an export, a fork or events counts its own copy as well.
// So does an event stream, which waits for room and is not refused. A session that has grown too large
// for a turn can still be read, exported and deleted.
//
// No request counts for more than seven eighths of a limit, so a larger one is served too, with small
// ones beside it. A tenant's only request is admitted like one within its share. Where searches wait,
// tenants take turns.
//
// # Runs
//
// pipeline run holds one request open, and its run lasts as long as that does, so a killed run needs no
// clean-up. The gateway that a run starts is a detached process, which no run owns. Each run has its
// own routers, in memory, so runs can differ in providers and sizes, and the operator's keys reach none
// of those. The run chooses its id, so that it can open the same base URLs on a gateway that has
// restarted.
package gateway
