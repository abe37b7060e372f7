package recall

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

const (
	// A step's line has this many bytes of what the assistant said beside its calls, of a reply with none,
	// of each call, and of a result that is short or an error.
	remarkBytes, replyBytes, callBytes, resultBytes = 100, 240, 140, 80
	// A brief is one line for up to briefEntries entries. It names a few of their tools and files.
	briefEntries, briefItems = 24, 4
)

// records tells of the runs of entries between those that stay. The newest steps get a line each while
// there is room for that, older ones a brief for several, and the oldest only their handles.
func (f folder) records(staying []piece, stepsRoom, briefsRoom int) (records []piece) {
	// The line for the oldest has its own room.
	const leftOutTokens = frameTokens + 30
	briefsRoom -= leftOutTokens
	for n, end := len(staying)-1, f.cut; end > 0; n-- {
		start := 0
		if n >= 0 {
			start = staying[n].end
		}
		var lines []string
		at := end
		fill := func(room *int, tell func(start, end int) (int, string)) {
			for at > start && *room > 0 {
				first, line := tell(start, at)
				*room -= tokens.Text(line) + 1
				if len(lines) == 0 {
					*room -= frameTokens
				}
				if *room >= 0 {
					lines, at = append(lines, line), first
				}
			}
		}
		fill(&stepsRoom, f.step)
		fill(&briefsRoom, f.brief)
		var from []engine.Source
		if at < end {
			from = append(from, f.sourceOf(at, end, engine.Folded, "the history had outgrown its working size"))
		}
		if at > start {
			lines = append(lines, fmt.Sprintf("The other messages from %s to %s are left out.", f.handleOf(0), f.handleOf(at-1)))
		}
		if len(lines) > 0 {
			slices.Reverse(lines)
			records = append(records, written(start, end, framed(strings.Join(lines, "\n")), from...))
		}
		if at > start || n < 0 {
			break
		}
		end = staying[n].start
	}
	return records
}

// step tells of the last reply before end, with its calls and their results, and returns where that starts.
func (f folder) step(start, end int) (int, string) {
	start += lastRound(f.entries[start:end])
	e, calls := &f.entries[start], callsAt(f.entries[:end], start)
	line := f.handleOf(start).String()
	switch said := e.Text(); {
	case e.Role != engine.RoleAssistant:
		return start, fmt.Sprintf("%s %s: %s", line, e.Role, quoted(said, remarkBytes))
	case len(calls) == 0:
		return start, line + " replied " + quoted(said, replyBytes)
	case strings.TrimSpace(said) != "":
		line += " " + quoted(said, remarkBytes)
	}
	for i, c := range calls {
		if i > 0 {
			line += "\n "
		}
		line += " " + c.describe(callBytes) + " → " + f.outcome(c)
	}
	if more := end - start - 1 - len(calls); more > 0 {
		line += fmt.Sprintf("\n  and %s, to %s", count(more, "more result"), f.handleOf(end-1))
	}
	return start, line
}

func (f folder) outcome(c call) string {
	if c.result == 0 {
		return "no result"
	}
	e := &f.entries[c.result]
	text, outcome := strings.TrimSpace(e.Text()), f.handleOf(c.result).String()
	switch lines := lineCount(text); {
	case e.IsError:
		return outcome + " failed: " + quoted(text, resultBytes)
	case slices.ContainsFunc(e.Content, isImage):
		return outcome + " an image"
	case text == "":
		return outcome + " no output"
	case lines > 1 && len(text) > resultBytes:
		return outcome + " " + count(lines, "line")
	}
	if before, _, named := strings.Cut(text, c.file); named && c.file != "" && len(before) >= minLineBytes {
		text = strings.TrimSpace(before) + "…" // it confirms what the line has just said
	}
	return outcome + " " + quoted(text, resultBytes)
}

// brief tells of the last few steps before end in one line, and returns where those start.
func (f folder) brief(start, end int) (int, string) {
	start += lastRound(f.entries[start:max(start+1, end-briefEntries+1)])
	var tools, files []string
	var reply string
	times := map[string]int{}
	for i := start; i < end; i++ {
		if f.entries[i].Role != engine.RoleAssistant {
			continue
		}
		calls := callsAt(f.entries[:end], i)
		if len(calls) == 0 {
			reply = f.entries[i].Text()
		}
		for _, c := range calls {
			if times[c.tool]++; times[c.tool] == 1 {
				tools = append(tools, c.tool)
			}
			if name := c.file[1+strings.LastIndexAny(c.file, `/\`):]; name != "" && !slices.Contains(files, name) {
				files = append(files, name)
			}
		}
	}
	line := f.handleOf(start).String()
	if end-start > 1 {
		line += " to " + f.handleOf(end-1).String()
	}
	for i, tool := range tools {
		tools[i] = tool + " ×" + strconv.Itoa(times[tool])
	}
	if len(tools) > 0 {
		line += " " + some(tools)
	}
	if len(files) > 0 {
		line += " on " + some(files)
	}
	if reply != "" {
		line += " replied " + quoted(reply, remarkBytes)
	}
	return start, line
}

func some(items []string) string {
	if len(items) > briefItems {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:briefItems], ", "), len(items)-briefItems)
	}
	return strings.Join(items, ", ")
}

func quoted(text string, maxBytes int) string { return `"` + oneLine(text, maxBytes) + `"` }

func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return strconv.Itoa(n) + " " + thing
}

func isImage(b engine.Block) bool { return b.Type == engine.BlockImage }
