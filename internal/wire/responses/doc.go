// Package responses translates between OpenAI's Responses API and the neutral forms.
//
// An excerpted reply is sent without its reasoning and its items' ids, and a referenced item is sent
// whole. Each tool's output goes right after the reply that called it. Of a side call, only the items
// can be referred to later. A previous_response_id in a request that names another session gives that
// one a copy of the conversation, and the gateway's chat commands are ordinary messages in such a
// request.
//
// For a chat client, tools are flattened, and a function is strict only if it says so. Encrypted
// reasoning is asked for, unless the model is one of OpenAI's that do not reason. A session sends it
// back with the reply's other items, each message with its phase, so store: false loses nothing. The
// client gets those messages, commentary included, as one text with blank lines between them, and cited
// pages as annotations. A stream that ends before its last event is an error.
//
// From GPT-5.4 on, OpenAI takes tools together with reasoning only on this API, which is why sessions
// on those models use it.
//
// # Threads
//
// A turn whose engine asks for thread_bootstrap has one thread for each epoch. Any other turn with
// tools has one for its tool loop, while each prompt only extends the last. All other calls are sent
// with store: false. The system prompt, the engine's addition and the tools go with every call, without
// any prompt_cache_breakpoint in the system prompt.
//
// A thread's state is in the log, so any node continues it, also after a restart. It starts again
// after:
//
//   - a change of epoch, engine, model or backend;
//   - a branch, reset, rewrite, pin, compaction or undo, and in a fork or a restored copy;
//   - a turn that it lacks (a host's, an import, one with store: false), an idle heartbeat or an
//     abandoned tool loop;
//   - a failed call, other than a 429 or a 503;
//   - growing past the prompt's budget, by the gateway's count or by reported usage.
//
// If the provider has forgotten the thread, or refuses it as too long, the step is sent again whole.
// The log has both attempts.
//
// The format was checked against the source of openai-go v3.111.0, and the errors for a forgotten
// thread against public bug reports.
package responses
