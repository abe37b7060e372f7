// Package test has no code. The packages below it hold what only tests use, and the tests of a whole
// gateway. docs/testing.md has the commands, and this says what each suite proves.
//
// # The Go suites
//
//   - internal/turn drives the turn machine from the scenario files in its testdata, which -update
//     rewrites, and by seeded properties.
//   - handlers tests the host alone. One suite chooses its interleavings, and runs on the journal in
//     memory and on JetStream. A seeded simulation runs three hosts on a virtual clock, with crashes,
//     stalls, lost calls, false refusals and clock jumps, and checks that no turn is lost or doubled.
//     TURNPIPE_TURNS=100000 is the long run, and TURNPIPE_SEED=n repeats a seed.
//   - e2e drives a whole gateway over HTTP: the API against its OpenAPI document, the rules for
//     histories with seeded clients (TURNPIPE_SEEDS=100 tries more), the contract's rules, also with
//     every call delivered twice, faults known from other systems, and the stored files of each
//     format. With -run WriteTheFixtures -write-format, it writes those of an unreleased format again.
//   - cmd/pipeline runs the program in its own process: its verbs, the guides' commands, SIGKILL under
//     load, a full disk, and workers that die. With the tag anthropic and the public data, the official
//     SDKs drive tau-bench through all nine pairs of APIs, and -short plays a quarter of those runs.
//
// These run the contract's tests each on a cluster, and any of e2e on a separate nats-server, apart
// from those of the embedded bus:
//
//	TURNPIPE_TEST_CLUSTER=1 go test ./internal/test/e2e -run '^Test[A-Z][0-9]_'
//	TURNPIPE_TEST_NATS_SERVER=<binary> go test ./internal/test/e2e -run <tests>
//
// # Chaos
//
// scripts/chaos runs three processes and twelve clients that retry on the next node. The clients
// stream, loop through tools, commit as hosts, race each other, resend and edit whole histories, store
// large bodies, and delete about half of their sessions. The cluster starts on the last release, which
// is built from git unless TURNPIPE_RELEASED names a binary, and is upgraded one node at a time. Then
// come a rolling restart, and rounds of these faults in a shuffled order:
//
//   - SIGKILL. Every session must have a turn within 20 s.
//   - SIGSTOP. The others must take over its sessions. A second test checks that it writes nothing when
//     it wakes.
//   - A partition. The node must not be ready, and must refuse reads and writes with 503.
//   - A full disk, every other time with a SIGKILL and a start on it. The node must not be ready,
//     doctor must say why, and it must recover by itself. This needs Linux and a user namespace, and
//     the run says so if it has none.
//   - A new machine, before or after the old one's removal, or an empty folder under the old name. A
//     running node that is removed must exit with 0.
//
// A fault lasts until every session has had a turn, and the next waits until every copy is current. A
// run passes if Porcupine finds each session's history linearizable, a resent history equals its
// transcript, the rolling restart fails no request on all three nodes, and no error is one that a
// client would not retry. Every node must have the same transcripts and pass verify. No deleted session
// may be served again, or be in any file after ten minutes. A failed run keeps the nodes' logs.
// "--turns 300 --rounds 4" is the shortest run with every fault.
//
// # Real agents
//
// scripts/agents-e2e runs each client under pipeline run, in a network namespace with a scratch home
// and a made-up key. Its header lists the suites. An agent plays tool loops, two sub-agents at once, an
// abort, a resume, its own compaction, a new conversation, a run past a window of 64,000 tokens, and
// its own compaction after the gateway's. Claude Code and Codex also compact in the middle of a turn.
// Codex is signed out in codex-on-messages, and so writes its own summaries. An SDK plays four turns
// with tool loops, streamed and not, with references to earlier items or previous_response_id.
//
// In the recall suites a long turn is folded, and the model gets a folded result back through recall's
// tools, once with a SIGKILL between two hidden rounds. The agent must see none of those calls, and the
// transcript must have each once. In the unknown-window suites the model may refuse a few prompts for
// their length, and the agent must see none of that.
//
// A proxy sees each request, since agents retry in silence. A suite passes if no request fails or is
// refused, the model gets an agent's requests unchanged while they fit, and each conversation is whole
// in one session, with the right parent and compactions. The log must give back every prompt, and each
// export must replay. The provider must get its own key and no other, and no key may be in the data
// folder.
//
// One scripted model serves the three APIs. It refuses a wrong key, unknown fields, broken tool pairs,
// a prompt over the window, and these, which come from the providers' SDKs and public reports and were
// not compared with the providers:
//
//   - Messages: no anthropic-version, a beta field without its header, a bad max_tokens, empty text, a
//     misplaced system message, a fifth cache marker, a 1-hour marker after a 5-minute one, and
//     thinking that it did not sign, that was changed, or that follows a summary of the gateway's.
//   - Responses: encrypted content that it did not issue, an id that it cannot resolve, and a stored
//     item without its reasoning.
//   - Chat: tools that are not functions, and names that are not plain.
//
// # Real model servers
//
// scripts/servers-e2e runs Ollama and llama.cpp with a window of 4,096 tokens, on a model that the test
// writes: the first 20,000 tokens of cl100k and one fixed answer. So the protocol, the counts, the cuts
// and the errors are real, and the quality of a summary is not tested. The gateway is told only
// --upstream. A proxy checks that the server's own count covers all the text of every prompt, and that
// none is refused as too long. The cases are:
//
//   - Four conversations of ten windows at once, two streamed and two that resend their history.
//   - A first request with three windows of history. For Ollama, the model is not loaded yet, or was
//     loaded with a larger window.
//   - For llama.cpp, four messages of 2,500 tokens at once, with /props to tell of its slots and
//     without.
//   - For Ollama, the long history without the gateway, to show that the check notices a cut.
package test
