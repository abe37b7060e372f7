// Package chat translates between OpenAI's chat format and the engine's.
//
// A message survives the round trip. What the engine's form has no place for is
// kept in the "openai" member of a message's or a block's Extra.
//
// # Profiles
//
// docs/reference/apis.md lists the profiles. "compatible" passes on all that clients and providers
// wrote. It joins the pieces of streamed reasoning_details because OpenRouter's signatures cover whole
// blocks. Every other profile keeps only the message fields that its provider knows, and puts results
// in the order of their calls.
//
// Under mistral, qwen, gemini and deepseek, the one system message takes in developer messages and the
// engine's addition. The user speaks first, and a user's name goes before the text. So a summary is the
// start of the first user message. mistral also puts a marked assistant message between a tool result
// and a user message. deepseek sends one space as the reasoning_content of a reply that has none. That
// field is plain text with no mark of its source, so qwen and deepseek get it whichever model wrote it,
// also if it came as "reasoning".
//
// The rules come from:
//
//   - openai: the request types of openai-go.
//   - mistral: the validator of mistral-common, and the request type of Mistral's Python client.
//     Joining neighbours is stricter than that validator.
//   - qwen: public ports of its chat template, and reports of its errors.
//   - deepseek: DeepSeek's guide to its thinking mode, and public reports of its errors.
//   - gemini: public reports that quote the provider's errors and documentation.
package chat
