package transcript_test

import (
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

func ExampleRepair() {
	call := engine.Block{Type: engine.BlockToolCall, ID: "call_1", Name: "weather", Arguments: "{}"}
	entries := []engine.Entry{
		{Message: engine.Message{Role: engine.RoleAssistant, Content: []engine.Block{call}}},
		{Message: engine.NewMessage(engine.RoleUser, "Never mind.")},
	}
	fmt.Println(transcript.Validate(entries))
	repaired, _ := transcript.Repair(entries, tokens.Message)
	fmt.Println(repaired[1].Role, repaired[1].Text())
	// Output:
	// tool call "call_1" has no result before message 1
	// toolResult [No result was recorded for this tool call. It may or may not have run.]
}

func ExampleRecent() {
	entries := []engine.Entry{
		{Message: engine.NewMessage(engine.RoleUser, "Tell me a long story."), Tokens: 10},
		{Message: engine.NewMessage(engine.RoleAssistant, "Once upon a time…"), Tokens: 900},
		{Message: engine.NewMessage(engine.RoleUser, "Thanks."), Tokens: 10},
	}
	for _, e := range entries[transcript.Recent(entries, 100):] {
		fmt.Println(e.Text())
	}
	// Output: Thanks.
}
