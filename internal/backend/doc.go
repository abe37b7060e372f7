// Package backend takes a rendered prompt to its model: over HTTP, or to a program.
//
// The packages under internal/wire read each API's replies. This one routes, carries the bytes,
// and turns every error into a [*wire.Failure] classified by meaning. It never retries; that
// policy belongs to the caller.
//
// # Requests
//
// A request with no session passes through to a backend of its own API with only the model's name
// changed, whatever the profile. For another API it is translated, its tool calls and results are
// paired as in a session, and its refused fields are adapted. No other recovery applies to it. At the
// start each backend is probed, with a connection or a look for its program.
//
// Configured headers replace the gateway's and the client's, except that Anthropic-Beta and OpenAI-Beta
// are merged. Host, Content-* and other headers about the connection are refused. In errors a value is
// hidden if its header is named like a credential, or if it has eight bytes or more and does not choose
// a version of the API. The provider's request id is read from Request-Id, X-Request-Id,
// Apim-Request-Id or X-Amzn-RequestId, and logged with each outcome.
//
// With client-key, a client of the backend's own API is talking to its own provider. So all its headers
// go along, except cookies and those about the way to the gateway. Of any other client, only the key
// does. The gateway's own token may come in whichever of Authorization and X-Api-Key the client does
// not need, and no backend ever gets it.
//
// A call ends after the timeout of silence, or three times that of nothing but keep-alives: comments,
// pings, empty chunks or white space. A reply that keeps arriving has no limit in time. Lines may end
// in LF, CR or both.
//
// The inference routes that pass through were checked against the source of openai-go v3.111.0 and of
// vLLM, Mistral's own clients, and a client generated from Mistral's OpenAPI document. They get the
// client's headers and query only as its chat would.
//
// # Asking a server for its limits
//
// Before a model's first prompt, the gateway asks for its window and output cap:
//
//   - Ollama: context_length in /api/ps, after loading the model with an empty prompt. Any server whose
//     URL ends in /v1 and whose list has no window is asked this, with the backend's key and headers.
//   - llama.cpp: meta.n_ctx in /v1/models, whatever the model is called.
//   - vLLM: max_model_len in /v1/models.
//   - OpenRouter: context_length and top_provider.max_completion_tokens in its list.
//   - Anthropic: max_input_tokens, unless the call has a context-1m beta, and max_tokens.
//   - Any other: one of those, or context_window or max_context_length, and max_completion_tokens or
//     max_output_tokens.
//
// Requests share one question, and wait up to 3 s for the first answer, and 2 minutes more while Ollama
// loads the model. An answer is renewed in the background after 5 minutes, and a failure after 30 s.
// One that is 15 minutes old is waited for. The question is asked again at once if a call finds the
// server down or the model missing, or if its prompt is cut. If the server fails or hangs, the request
// goes on with the last answer, and after a timeout no request waits again. A backend with client-key
// is asked with the client's key, and the answer is kept for that key. Nothing is asked for a request
// that passes through, or for an agent's own provider under pipeline run.
//
// # llama.cpp's shared cache
//
// By default llama.cpp has four slots that share one window, and it fails every call in flight when
// together they outgrow it. So if /props shows four slots, only as many calls go at once as seem to
// fit, by their bytes and some room for each reply. The others wait in order, and tenants take turns.
// Very long replies, requests that pass through and the server's other clients can still fill the
// cache. The call is then sent again, after 1 s and doubling, unless its stream has begun. While calls
// go one at a time, each waits at most the timeout for its turn.
//
// # Errors
//
// docs/reference/provider-errors.md has the causes and what follows each. In addition:
//
//   - An overload is a 529, an error of that type, a server's error that says so, or a 503 that names a
//     wait. An account's limit that arrives under 200 is passed on as 429.
//   - A rate limit, an overload or a full cache reaches the client with Retry-After. A spent quota or a
//     request's ceiling reaches it with X-Should-Retry: false. A wait that would pass max-retry-wait is
//     not begun, and one ends if the client leaves.
//   - A full cache is llama.cpp's 500 "Context size has been exceeded." After an invalid signature, signed
//     thinking, encrypted reasoning, reasoning_details and thought signatures are all left out.
//   - A window too small to summarise in is trimmed to. A refused output cap is added if the request
//     had none. max_tokens and max_completion_tokens stand in for each other.
//   - Summaries and engines' calls wait in the same way, and take a cap that an error names. A summary
//     that meets a ceiling is made in smaller chunks.
//   - An Anthropic stream sends its first chunk with the first block, so an error just after
//     message_start is still acted on. An OpenAI-compatible stream is relayed from its first chunk,
//     even an empty one.
//
// A request can provoke an error that names a limit, for example with an option that routes it to a
// smaller model. So what is learned holds for one tenant. A window is not believed if it is under 64
// tokens, or if the request is too small to have passed it, and no limit is believed that the error
// quotes from the request. A learned window also ends when the server tells a new one.
//
// A prompt counts as cut if the reported usage is at least 512 tokens short, and is either under half
// of the gateway's count, or under three quarters and has stopped growing with the prompt. Cached
// tokens, attachments and thinking are allowed for, and so is a report of only what was new. Where the
// server tells a window or is a well-known provider, only a cut at a multiple of 256 tokens lowers it.
// The warning comes at most every ten minutes for each model.
//
// The rules were checked against errors quoted in public issue trackers and repositories, and against
// the model-written replies in testdata/wordings.txt.
//
// # Commands
//
// A command's input is one line of instruction and then the conversation. A line of a message that
// begins like a label gets a backslash before it. Images become markers, and thinking is left out. The
// log reproduces the input as {"model", "prompt"}. Output is streamed as it comes, with U+FFFD for
// bytes that are not UTF-8.
//
// A failure is reported with the last 1 KiB of standard error, and is not retried. The timeout includes
// the wait for one of max-processes. To stop a command, its process group gets SIGTERM, and SIGKILL
// within a second. When it exits, the rest of its group is killed, except on Windows, which has no
// groups. A summary model may be a command too.
package backend
