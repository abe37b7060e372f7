// Package anthropic translates between Anthropic's Messages API and the neutral forms.
//
// # Keeping a changed prompt valid
//
// When a summary, an excerpt or an engine changes the prompt of a Messages client:
//
//   - Thinking that was signed for another prompt is left out, and what the model has thought since is
//     kept. A tool loop that so loses its thinking goes on without a thinking budget.
//   - The client's cache markers are kept, the newest four if there are more, and the end of the prompt
//     is marked.
//   - Neighbours of one role are joined, and a displaced system message goes before the next reply.
//   - Citations of documents that are gone are left out, as is a server tool's call or result that has
//     lost the other.
//
// # Clients of other APIs
//
// docs/reference/apis.md maps the fields. The default cap is high because thinking counts against it.
// For reasoning_effort "none", Sonnet 5.5 gets between_tools, which is its least. Models that always
// think, such as Opus 5.5, Fable and any newer ones, get the effort "low", and the field is named as
// not carried. Images in JPEG, PNG, GIF or WebP or by URL, and inline PDFs, become blocks. Any other
// attachment becomes a note that it was left out.
//
// Newer models refuse thinking once anything before it has changed. So a session leaves out the
// thinking that follows a compaction, a trim or a change to the system prompt or tools, and all
// imported thinking. thinking_blocks in a history that a client brings are sent as they are, unless a
// summary or an engine's addition comes before them.
//
// A thinking budget that reaches max_tokens is lowered to half of it, or to 1,024. A request with a
// budget goes without thinking if max_tokens is 1,024 or less, if it forces a tool, or if its tool loop
// lacks Anthropic's thinking.
//
// Cache markers go at the end of the prompt, of the prompt before it and of the system prompt. Of the
// four that are allowed, the client's own on a tool, a system message or the current turn come first,
// and one on an earlier turn last.
//
// A server tool, such as {"type": "web_search_20250305", "name": "web_search"}, goes as it is. A
// session stores a reply's blocks in order, and sends server tools' calls, results and citations back
// to Anthropic only. A reply that was continued after pause_turn has the usage of all its calls, and
// the finish reason "length" if it is still paused. The log has the first request and the whole reply.
//
// All this was checked against Anthropic's documentation on thinking and the source of anthropic-sdk-go
// 1.84.
package anthropic
