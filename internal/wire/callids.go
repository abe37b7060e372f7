package wire

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// CallIDs gives each tool call of a prompt an id that is unique and a [PlainName]. An id depends
// only on what came before it, so a longer prompt keeps the ids of a shorter one.
type CallIDs struct {
	maxLength int
	// used counts how often each id has been seen or given out.
	used map[string]int
	// round maps the latest calls' ids to what they became, in order.
	round map[string][]string
}

// NewCallIDs is for one prompt, to an API that takes ids of up to maxLength bytes.
func NewCallIDs(maxLength int) *CallIDs {
	return &CallIDs{maxLength: maxLength, used: map[string]int{}}
}

// Rename returns the prompt's next message, with the ids that it is to be sent with.
func (c *CallIDs) Rename(m engine.Message) engine.Message {
	if renamed := c.round[m.ToolCallID]; m.Role == engine.RoleToolResult && len(renamed) > 0 {
		c.round[m.ToolCallID] = renamed[1:]
		m.ToolCallID = renamed[0]
	}
	if m.Role != engine.RoleAssistant || !slices.ContainsFunc(m.Content, IsToolCall) {
		return m
	}
	c.round = map[string][]string{} // to clear it would cost each round as much as the largest
	given := m.Content
	for i := range given {
		if given[i].Type != engine.BlockToolCall {
			continue
		}
		id := c.unique(given[i].ID)
		c.round[given[i].ID] = append(c.round[given[i].ID], id)
		if id == given[i].ID {
			continue
		}
		if &m.Content[0] == &given[0] {
			m.Content = slices.Clone(given)
		}
		m.Content[i].ID = id
	}
	return m
}

// Clone returns a copy that goes on apart from c.
func (c *CallIDs) Clone() *CallIDs {
	return &CallIDs{maxLength: c.maxLength, used: maps.Clone(c.used), round: maps.Clone(c.round)}
}

func (c *CallIDs) unique(original string) string {
	id := original
	for id == "" || id != PlainName(id, c.maxLength) || c.used[id] > 0 {
		c.used[original]++
		sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s", c.used[original], original))
		id = fmt.Sprintf("call_%x", sum[:6])
	}
	c.used[id]++
	return id
}

// IsToolCall reports whether b is a tool call.
func IsToolCall(b engine.Block) bool { return b.Type == engine.BlockToolCall }

// PlainName cuts a name to maxLength, with _ for each character but an ASCII letter, a digit or -.
func PlainName(name string, maxLength int) string {
	name = strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	return name[:min(len(name), maxLength)]
}
