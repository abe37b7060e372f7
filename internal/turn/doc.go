// Package turn is the turn logic, as a pure state machine.
//
// It reads a session's state and an input, and returns events to write and the
// next thing to do. It does no I/O and has no clock or randomness of its own, so
// the live path, recovery and replay can share it, and a test can drive it from
// a text file.
//
// # Histories
//
// docs/reference/histories.md has the rules as a client sees them. A request is routed (as a turn, a
// side call or a child), aligned with a branch, and placed on it, and its difference from the view is
// logged. Alignment tries a fixed number of anchors, pairs the messages before each, and scores the
// evidence, in time linear in the request and the session. A long match at the end beats a short one at
// the start.
//
// The view is a few fields on each entry, so a branch that is returned to has its own. A wording is a
// list of edits to the stored message. Engines get the view as their context. A change of spelling
// alone, such as reasoning that a client leaves out of its echo, is applied to the engine's result
// instead. So it costs no write, no worker's cache and no provider's thread. System messages and a
// prefill are also put in after assemble, where no engine can lose them.
//
// The rarer cases:
//
//   - A history that matches nowhere is the client's compaction, and not another conversation, if it or
//     its system prompt quotes a recent summary, or if the client's id names the session. So are
//     several messages with no reply and the conversation's tools, one of which holds a recent summary.
//     A request for that summary which was taken for a turn then leaves the transcript.
//   - A client may compact between its tool calls and their results, and send those only in its request
//     for the summary. They join the transcript all the same. If it then sends nothing after the
//     summary, that begins the next turn.
//   - A summary of the gateway's that was made while messages were dropped is set aside when the client
//     sends them again.
//   - A history whose session was deleted, and which opens like another's, cannot be told from an edit
//     of that one.
//   - A later history that begins with a lone message is also whole if what came before had quite
//     another system prompt.
//   - A turn that turns out to have been a title or a summary is listed as a side call from then on. A
//     side call that the client goes on from joins the transcript. Of two requests that open a session
//     at once, the one with tools is the conversation, and waits for the other's reply if that came
//     first.
//   - A side call that the model refuses as too long, with no window named, is trimmed by a third at
//     each try.
//   - For Codex's compaction_trigger, a backend of another API is asked for the summary in words. The
//     client gets it as a compaction item that any backend can be given later, whereas a provider's own
//     item is encrypted.
//   - A sub-agent with no session id of its own, or sent on its parent's explicit key, gets a key under
//     the parent's. The parent does not expire before it, and it is deleted with the parent.
//   - A stopped reply is not kept for a request with an Idempotency-Key, since its retry can come after
//     any later turn.
//   - System messages of a summarised stretch that do not fit after the summary count as trimmed.
//
// A session with no id is found by marks: hashes that are written with a turn's frames, and that the
// projections index. A tip stands for the whole conversation up to its latest request or reply, or a
// line of that reply, and lasts until the next step. So of two conversations that open alike, each
// takes a session that has not moved on. A name is an id by which a Responses client may name a reply.
// A trail stands for one reply, alone and with the message before it, and only gives candidates for
// alignment. Names and trails last as long as the session.
//
// No client marks its call for a title. It is known by a reply that is an object with a title, or by a
// short line after instructions that open with that word.
//
// # Hidden rounds
//
// One write holds a reply that calls only the engine's tools together with its results, so a crash
// leaves a round whole or absent. Only the last reply is an idempotency key's answer. The rounds of a
// step that fails are kept aside for its retry. A reply that the client got in another form is stored
// in both, and histories are aligned on the client's.
//
// # Compaction and pruning
//
// The summariser reads the older messages in chunks that fit its model, carries the earlier summary
// forward, and is told to keep identifiers and open requests exact. Of a tool result longer than 16
// chunks, or another message longer than 256, it reads the start and the end, and is told to say so.
// Reasoning before a summary is left out. A summary whose prompt a server cut counts as failed. After
// two or more failures in a row, a session goes without for 1, 3, 7 and up to 63 steps. A pinned entry
// stays with its tool round. A gateway remembers its last 4,096 refusals of a user's message that was
// too large, until it restarts, so that the message can become a marker once it is old.
//
// Pruning applies to any engine's result, before the decision to compact. An engine that compacts or
// cuts by itself still sees the full sizes. The boundary depends only on the history and the settings,
// so it is the same on every node. Usage that a provider has summed over its own searches does not
// correct the token counts.
package turn
