package recall

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	minLayerTokens = 100
	maxLayers      = 6
	maxSummary     = 4000
)

// layer is the summary of a span of the transcript. A session's summary is its layers, oldest
// first, under headings that say their spans, so any process can read them back.
type layer struct {
	// The span is the entries from index start up to end.
	start, end  int
	dates, text string
}

var heading = regexp.MustCompile(`(?m)^## Messages (\d{1,9}) to (\d{1,9})(.*)$`)

func joinLayers(layers []layer) string {
	parts := make([]string, len(layers))
	for i, l := range layers {
		// The space keeps a model's own heading from being read as ours.
		parts[i] = fmt.Sprintf("## Messages %d to %d%s\n%s", l.start+1, l.end, l.dates, heading.ReplaceAllString(l.text, " $0"))
	}
	return strings.Join(parts, "\n\n")
}

// splitLayers reads a summary of the first covers entries. One that another engine wrote is one layer.
func splitLayers(summary string, covers int) (layers []layer) {
	headings, end := heading.FindAllStringSubmatchIndex(summary, 2*maxLayers), 0
	for i, at := range headings {
		text := summary[at[1]:]
		if i+1 < len(headings) {
			text = summary[at[1]:headings[i+1][0]]
		}
		start := end
		end, _ = strconv.Atoi(summary[at[4]:at[5]]) // the pattern has checked it
		layers = append(layers, layer{start, end, summary[at[6]:at[7]], strings.TrimSpace(text)})
	}
	if end != covers || len(layers) == 0 || headings[0][0] != 0 || slices.ContainsFunc(layers, func(l layer) bool { return l.end <= l.start }) {
		return []layer{{end: covers, text: summary}}
	}
	return layers
}

// layering shares out the room that summaries have in a history's budget.
func layering(budget int) (layers, tokensEach int) {
	room := min(budget/8, maxSummary)
	layers = max(1, min(maxLayers, room/(2*minLayerTokens)))
	return layers, max(minLayerTokens, room/layers)
}

// nextMerge returns the first of the two neighbours that are shortest for their age. So spans
// grow with their distance from the present, and the recent past keeps the most detail.
func nextMerge(layers []layer) int {
	newest := layers[len(layers)-1]
	length := func(i int) float64 {
		return float64(layers[i+1].end-layers[i].start) / float64(newest.end-layers[i+1].start)
	}
	best := 0
	for i := range len(layers) - 1 {
		if length(i) < length(best) {
			best = i
		}
	}
	return best
}

// datesOf describes when a span of entries was said, for a heading.
func datesOf(span []record) string {
	const format = "2 January 2006"
	if len(span) == 0 || span[0].minute == 0 || span[len(span)-1].minute == 0 {
		return ""
	}
	days := slices.Compact([]string{timeOf(span[0].minute).Format(format), timeOf(span[len(span)-1].minute).Format(format)})
	return ", " + strings.Join(days, " to ")
}

// mergeDates gives the first date of one heading and the last of the next.
func mergeDates(older, newer string) string {
	if older == "" || newer == "" {
		return ""
	}
	first, last := strings.Split(strings.TrimPrefix(older, ", "), " to "), strings.Split(strings.TrimPrefix(newer, ", "), " to ")
	return ", " + strings.Join(slices.Compact([]string{first[0], last[len(last)-1]}), " to ")
}
