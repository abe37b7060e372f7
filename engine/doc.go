// Package engine is the context-engine contract: the messages of a transcript
// and the calls a host makes to decide what a model sees.
//
// An engine implements [Engine], and one small interface for each optional
// hook it wants. Names and JSON fields are those of OpenClaw, so engines port
// both ways. Beside the standard library, the package uses only jsontext.
package engine
