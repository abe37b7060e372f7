package enginebus

// Envelopes has the types that only the bus knows, by their names in the schema.
var Envelopes = map[string]any{
	"heartbeat": heartbeat{}, "welcome": welcome{}, "call": call{}, "contextHead": contextHead{}, "answer": answer{},
	"error": wireError{}, "contextRequest": contextRequest{}, "contextResponse": contextPage{}, "run": run{},
	"assembleResult": assembled{},
}

// Methods has every method as a key.
var Methods = methods
