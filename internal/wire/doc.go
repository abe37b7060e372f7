// Package wire holds the neutral forms of a request, a prompt, a reply and a failure. Each API
// has a package below it, which translates both ways. The rest of the gateway knows only these.
//
// A message is neutral, and what only its API can say rides in its Extra under that API's name.
// So it goes back to that API whole, and to any other as far as it can.
//
// Settings, system prompts and tools stay in the client's JSON, which the plan names. For a backend of
// another API they go by way of one common form. It has chat's shape, since the renderers of format 1
// read that.
//
// The reader of a reply gives an outlet both the provider's events and the neutral deltas that they
// mean. A client of the same API gets the events, and any other gets the deltas through its own API's
// writer. The log has the neutral message, and the rest of the client's response. A stream's opening
// events wait for its first content, so that an error right after them can still be acted on.
//
// # The same API on both sides
//
// For Messages and Responses, the query string and the headers that choose a version go to the backend
// too: anthropic-beta, anthropic-version, openai-beta, the user agent, and Claude Code's and Codex's
// own. An engine's addition goes after the client's system prompt, so that the latter stays cached. A
// provider's error reaches the client as it was sent, without the backend's key.
//
// # Across APIs
//
//   - A system message in mid-conversation is a labelled user message, since many chat templates take
//     no other.
//   - A custom tool is a function with one string, input. A namespace's tools are named
//     namespace__name, and its description goes before its first tool's. The client gets the calls back
//     in its own form.
//   - Anthropic's thinking settings are not carried to chat, whose servers refuse an effort for a model
//     that does not reason. A client that asks for thinking gets the model's reasoning in any case.
//   - A text document, a search result or a tool reference is text. Any other block that only one API
//     has is a marker.
//   - Cache markers are left out, and are not named in X-Context-Not-Carried, since they do not change
//     the reply.
//   - A part of the reply that the client's API has no place for is named there, as in reply.images.
//     The transcript keeps it.
//   - A reply with only a refusal or audio is text in later prompts: the refusal, or the audio's
//     transcript, since its id expires.
package wire
