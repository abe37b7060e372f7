package events

import (
	"cmp"

	"github.com/turnpipe/turnpipe/engine"
)

// Literal stores, once per session, something that prompts hold and the
// transcript does not. It has either a Message or a Value.
type Literal struct {
	data
	Hash    string          `json:"hash"`
	Message *engine.Message `json:"message,omitempty"`
	Value   engine.JSON     `json:"value,omitempty"`
	Tokens  int             `json:"tokens,omitempty"`
	Sources []engine.Source `json:"sources,omitempty"`
}

// Planned records a model call before it is made, as a recipe for its request
// body. The event's id is the prompt's id.
type Planned struct {
	data
	Purpose  Purpose `json:"purpose,omitempty"`
	Engine   string  `json:"engine"`
	Model    string  `json:"model"`
	Renderer string  `json:"renderer"`
	// API is the client's, in which Fields, System and Tools are written. It is empty for OpenAI's chat.
	API string `json:"api,omitempty"`
	// Hash is the hash of the request body.
	Hash string `json:"hash"`

	// Fields, System, Tools and Addition are the hashes of literals: the request's
	// other fields, its system messages, its tools, and the engine's system text.
	Fields   string `json:"fields"`
	System   string `json:"system,omitempty"`
	Tools    string `json:"tools,omitempty"`
	Addition string `json:"addition,omitempty"`
	// EngineTools is the hash of a literal with the engine's tools, which follow the request's.
	EngineTools string `json:"engineTools,omitempty"`
	// Limits is the hash of a literal with the model's limits when the request began. Format 1 lacks it.
	Limits string `json:"limits,omitempty"`
	// MaxOutput, if set, replaces the output cap in Fields.
	MaxOutput int `json:"maxOutput,omitempty"`
	// A prompt's messages are given by Parts, or it has one, given by Quote.
	Parts  []Part  `json:"parts,omitempty"`
	Quote  *Quote  `json:"quote,omitempty"`
	Thread *Thread `json:"thread,omitempty"`
	// AsSent says that entries are in their client's exact form, and not as engines get them.
	AsSent bool `json:"asSent,omitempty"`
	// Prefill says that the last message is the start of the reply, for the model to go on from.
	Prefill bool `json:"prefill,omitempty"`
	// EditedFrom counts, from 1, the first message that the client would not have sent in that place.
	// It is kept only where a renderer goes by it.
	EditedFrom int `json:"editedFrom,omitempty"`
	// Lost names what the request had and its backend's API has no place for.
	Lost []string `json:"lost,omitempty"`
	// Adapted has a line for each field that was left out or renamed, since the model had refused it.
	Adapted string `json:"adapted,omitempty"`

	Tokens Breakdown `json:"tokens"`
	// Budget is the most tokens that the prompt could have had.
	Budget int `json:"budget,omitempty"`
	// Unfitted is the count of a side call that was too large, as its client sent it.
	Unfitted int `json:"unfitted,omitempty"`
	// Working is the working size that an engine which shapes the open turn was given.
	Working int `json:"working,omitempty"`
	// Repaired, Trimmed and ImagesDropped count what the host changed in the
	// engine's result: repairs, messages left out, and attachments turned into markers.
	Repaired      int `json:"repaired,omitempty"`
	Trimmed       int `json:"trimmed,omitempty"`
	ImagesDropped int `json:"imagesDropped,omitempty"`
	// Excerpted counts the messages of the current turn that were cut or left out.
	Excerpted int `json:"excerpted,omitempty"`
	// ResultsPruned counts the old tool results that were cut to excerpts.
	ResultsPruned int `json:"resultsPruned,omitempty"`
	// AssembleMicros is how long the engine took.
	AssembleMicros int64 `json:"assembleMicros,omitempty"`
	// Degraded says why legacy stood in for the selected engine.
	Degraded   string            `json:"degraded,omitempty"`
	Projection engine.Projection `json:"projection,omitzero"`
}

// IsFormat1 reports whether the plan of a model call is of that format.
func (p *Planned) IsFormat1() bool { return p.Limits == "" }

// Purpose says what a model call is for. It is empty for a step of a turn.
type Purpose string

const (
	// PurposeSummary is a call of the built-in summariser.
	PurposeSummary Purpose = "summary"
	// PurposeEngine is a call that an engine made through its runtime.
	PurposeEngine Purpose = "engine"
	// PurposeSide is a client's request that is no turn, such as one for a title.
	PurposeSide Purpose = "side"
	// PurposeHost is no call of the gateway's. It is what assemble gave a host that calls its model itself.
	PurposeHost Purpose = "host"
)

// Part is a run of a prompt's messages, given in one of three ways.
type Part struct {
	// Same repeats that many messages of the session's previous turn prompt, after its first From.
	// A side call's are those of the previous one with its system prompt. It keeps a plan from
	// growing with the history.
	Same int `json:"same,omitempty"`
	From int `json:"from,omitempty"`
	// Last and Count give consecutive entries, ending with the entry Last.
	Last  string `json:"last,omitempty"`
	Count int    `json:"count,omitempty"`
	// Literal is the hash of a stored message.
	Literal string `json:"literal,omitempty"`
}

// Quote is a user message that quotes entries between two texts.
type Quote struct {
	// Before and After are the hashes of literal strings.
	Before string `json:"before"`
	After  string `json:"after"`
	// The entries are given by Parts, or in format 1 by Last and Count.
	Parts []Part `json:"parts,omitempty"`
	Last  string `json:"last,omitempty"`
	Count int    `json:"count,omitempty"`
	// Start and End, if End is set, select bytes of the quotation.
	Start int `json:"start,omitempty"`
	End   int `json:"end,omitempty"`
}

// Breakdown is the host's count of a prompt's tokens, by part.
type Breakdown struct {
	System    int `json:"system,omitempty"`
	Tools     int `json:"tools,omitempty"`
	Summary   int `json:"summary,omitempty"`
	History   int `json:"history,omitempty"`
	Additions int `json:"additions,omitempty"`
	Turn      int `json:"turn,omitempty"`
}

// Total adds up the parts.
func (b Breakdown) Total() int {
	return b.System + b.Tools + b.Summary + b.History + b.Additions + b.Turn
}

// Replied records a model's complete reply. A reply to a turn's prompt joins the
// open turn and, unless it is hidden, ends the step.
type Replied struct {
	data
	// Prompt is empty for the running step's latest prompt.
	Prompt string       `json:"prompt,omitempty"`
	Entry  engine.Entry `json:"entry"`
	// Results are the engine's, for the calls to its tools. Hidden says that the reply has no other call: they follow
	// it at once, and the step goes on. Otherwise they wait for the client's results.
	Results []engine.Entry `json:"results,omitempty"`
	Hidden  bool           `json:"hidden,omitempty"`
	// ForClient is set if the client got another message than the entry: one with the words of hidden
	// replies before it, or without the engine's calls.
	ForClient *engine.Message `json:"forClient,omitempty"`
	// Response is the client's response without the message, kept for retries. API is as in [Planned],
	// and Repeated is the hash of a literal with the members that only repeat the request.
	Response engine.JSON `json:"response,omitempty"`
	API      string      `json:"api,omitempty"`
	Repeated string      `json:"repeated,omitempty"`
	Usage    Usage       `json:"usage,omitzero"`
	// RequestID is the provider's name for the call, by which its support can find it.
	RequestID string `json:"requestId,omitempty"`
	// Truncated says that the usage is too low for the model to have read the whole prompt.
	Truncated bool `json:"truncated,omitempty"`
	// Thread is the backend's id for the reply, if it was asked to keep it and has. Reasoned says
	// that the thread then holds reasoning too, of which the log has no measure.
	Thread   string `json:"thread,omitempty"`
	Reasoned bool   `json:"reasoned,omitempty"`
	// Prefilled is how many bytes at the start of the entry's text, or of ForClient's, the client wrote, as a prefill.
	// PrefilledBlocks is how many of its first blocks the client did, where those stay apart.
	Prefilled       int `json:"prefilled,omitempty"`
	PrefilledBlocks int `json:"prefilledBlocks,omitempty"`
	// Marks is as in [Admitted]. So are Key and Digest, for a side call, which has no such event.
	Marks  Marks  `json:"marks,omitzero"`
	Key    string `json:"key,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Title is set for a side call that gave the conversation one.
	Title string `json:"title,omitempty"`
}

// Usage is what a provider reported for one call. Zero means unknown.
type Usage struct {
	Input  int `json:"input"`
	Output int `json:"output"`
	// CacheRead and CacheWritten are the tokens that came from the provider's cache and went into it. Most count
	// them in Input too, but not all. Each is nil unless it was reported, and in format 1.
	CacheRead    *int `json:"cacheRead,omitempty"`
	CacheWritten *int `json:"cacheWritten,omitempty"`
	// Summed says that the provider ran tools of its own, and added up its passes over a growing
	// prompt. Input is then what was billed, and no measure of what was sent.
	Summed bool `json:"summed,omitempty"`
}

// Cached adds up what was read from the cache and written to it, as far as that is known.
func (u Usage) Cached() int {
	if sum := AddKnown(u.CacheRead, u.CacheWritten); sum != nil {
		return *sum
	}
	return 0
}

// Plus adds an earlier call's counts.
func (u Usage) Plus(earlier Usage) Usage {
	u.Input, u.Output = u.Input+earlier.Input, u.Output+earlier.Output
	u.CacheRead, u.CacheWritten = AddKnown(u.CacheRead, earlier.CacheRead), AddKnown(u.CacheWritten, earlier.CacheWritten)
	return u
}

// AddKnown adds two counts, of which nil is one that is not known. It changes neither.
func AddKnown[N int | int64](a, b *N) *N {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}

// ModelFailed records a model call that gave no usable reply.
type ModelFailed struct {
	data
	// Prompt is as in [Replied].
	Prompt string `json:"prompt,omitempty"`
	Kind   string `json:"kind"`
	// Cause says why a call of the kind "refused" was, where that is known.
	Cause   string `json:"cause,omitempty"`
	Status  int    `json:"status,omitempty"`
	Message string `json:"message"`
	// RequestID is as in [Replied].
	RequestID string `json:"requestId,omitempty"`
	// Window and PromptTokens are the figures that an overflow error named.
	Window       int `json:"window,omitempty"`
	PromptTokens int `json:"promptTokens,omitempty"`
	// PromptAtLeast says that the error gave only a lower bound for the prompt.
	PromptAtLeast bool `json:"promptAtLeast,omitempty"`
	// Field is as a line of [Planned.Adapted], for the cause "field".
	Field string `json:"field,omitempty"`
	// Allowed and Requested are the tokens that a refusal of a cap, or an account's ceiling, named.
	Allowed   int `json:"allowed,omitempty"`
	Requested int `json:"requested,omitempty"`
}
