package engine

// Call is what every lifecycle call carries. The fields after Runtime are host
// fields: each is set only if the engine accepts it and the method has it.
type Call struct {
	// SessionID is unique across tenants and never reused.
	SessionID string `json:"sessionId"`
	// Tenant is the session's, and empty for the default one.
	Tenant string `json:"tenant,omitempty"`
	// CallID is for logs. A redelivery keeps it, but a call that the host makes again
	// has a new one, so it cannot stand in for an advancement key.
	CallID string `json:"-"`
	// Runtime is what the host lends with the call.
	Runtime Runtime `json:"-"`

	// SessionKey is the client's name for the session. Another tenant's session may have it too, and so may a later one.
	SessionKey      string           `json:"sessionKey,omitempty"`
	SessionTarget   *SessionTarget   `json:"sessionTarget,omitempty"`
	RuntimeSettings *RuntimeSettings `json:"runtimeSettings,omitempty"`
	RuntimeContext  *RuntimeContext  `json:"runtimeContext,omitempty"`
	// AbortSignal tells an SDK whose language has such signals to pass one. In Go,
	// every call's context is its signal.
	AbortSignal bool `json:"abortSignal,omitempty"`
}

// HostParam names a host field.
type HostParam string

// The host fields. Prompt is in [AssembleParams], and the others are in [Call].
const (
	ParamSessionKey      HostParam = "sessionKey"
	ParamPrompt          HostParam = "prompt"
	ParamRuntimeSettings HostParam = "runtimeSettings"
	ParamSessionTarget   HostParam = "sessionTarget"
	ParamRuntimeContext  HostParam = "runtimeContext"
	ParamAbortSignal     HostParam = "abortSignal"
)

// SessionTarget identifies a session.
type SessionTarget struct {
	SessionID  string `json:"sessionId"`
	SessionKey string `json:"sessionKey,omitempty"`
}

// RuntimeContext describes the work that a call is part of.
type RuntimeContext struct {
	// TokenBudget is the room that history has in a prompt, and CurrentTokenCount
	// the size of the context.
	TokenBudget       int `json:"tokenBudget"`
	CurrentTokenCount int `json:"currentTokenCount"`
	// AllowDeferredCompactionExecution says that no reply is waiting, so this is
	// the time for slow work.
	AllowDeferredCompactionExecution bool `json:"allowDeferredCompactionExecution,omitempty"`
}

// RuntimeSettings describes the host. What it does not know is left out.
type RuntimeSettings struct {
	SchemaVersion int `json:"schemaVersion"`
	Runtime       struct {
		Host string `json:"host"`
		Mode string `json:"mode"`
	} `json:"runtime"`
	Model struct {
		Requested string `json:"requested,omitempty"`
		Resolved  string `json:"resolved,omitempty"`
	} `json:"model"`
	ContextEngineSelection struct {
		SelectedID string `json:"selectedId"`
		Source     string `json:"source"`
	} `json:"contextEngineSelection"`
	Limits struct {
		PromptTokenBudget int `json:"promptTokenBudget,omitempty"`
	} `json:"limits"`
}
