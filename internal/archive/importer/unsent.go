package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

var sentBlocks = []engine.BlockType{engine.BlockText, engine.BlockThinking, engine.BlockToolCall, engine.BlockImage}

// retypeLostImages keeps an image out of prompts if the file does not have it, since a
// provider would refuse every one of them. A trajectory has "<redacted>" for the data.
func retypeLostImages(m engine.Message) error {
	for i, b := range m.Content {
		if b.Type != engine.BlockImage || b.URL != "" || b.Data != "" && !strings.ContainsAny(b.Data[:1], "<[") {
			continue
		}
		text, err := b.MarshalJSON()
		if err == nil {
			err = m.Content[i].UnmarshalJSON([]byte(engine.JSON(text).Without("openai").With("type", `"missingImage"`)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// warnOfUnsent names what the session will keep without knowing what it means.
func (f *File) warnOfUnsent() {
	const maxNamed = 8
	kinds := map[string]bool{}
	for _, item := range f.Items {
		switch m := item.Message; m.Role {
		case "":
			if kind := textOf(item.Aside.Get("type")); kind != "session" && !slices.Contains(branchKinds, kind) {
				kinds[fmt.Sprintf("%.40q entries", kind)] = true
			}
		case engine.RoleUser, engine.RoleAssistant, engine.RoleToolResult, engine.RoleCompactionSummary:
			for _, b := range m.Content {
				if !slices.Contains(sentBlocks, b.Type) && b.Extra.Get("openai") == "" {
					kinds[fmt.Sprintf("%.40q blocks", b.Type)] = true
				}
			}
		default:
			kinds[fmt.Sprintf("%.40q messages", m.Role)] = true
		}
	}
	if names := slices.Sorted(maps.Keys(kinds)); len(names) > 0 {
		f.warn("These are kept, but no prompt will hold them: %s.", strings.Join(names[:min(len(names), maxNamed)], ", "))
	}
}
