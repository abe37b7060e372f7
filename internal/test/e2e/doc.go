// Package e2e holds the tests that drive a whole gateway over HTTP: the chat API,
// the engine contract rule by rule, and the faults that are known in this field.
package e2e
