package importer

import (
	"cmp"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
)

// toldAsUser turns a message with a role of OpenClaw's own into the user message that its model got.
// Any other message is returned as it is.
func toldAsUser(j engine.JSON) engine.JSON {
	// Runtime context is for one turn only.
	if j.Get("excludeFromContext") == "true" || textOf(j.Get("customType")) == "openclaw.runtime-context" {
		return j
	}
	var content engine.JSON
	switch textOf(j.Get("role")) {
	case "custom":
		content = j.Get("content")
	case "branchSummary":
		content = engine.JSONString("[A summary of a branch that this conversation has left.]\n" + textOf(j.Get("summary")))
	case "bashExecution":
		content = engine.JSONString(fmt.Sprintf("[The user ran a command, with exit code %s.]\n$ %s\n%s",
			cmp.Or(j.Get("exitCode"), "unknown"), textOf(j.Get("command")), textOf(j.Get("output"))))
	}
	switch content {
	case "", "null", `""`, "[]":
		return j
	}
	return j.With("openclawRole", j.Get("role")).With("role", `"user"`).With("content", content)
}
