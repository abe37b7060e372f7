package backend

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// summaryInstruction is how the summariser's system message begins.
	summaryInstruction = "You summarise a conversation"

	digestLabel       = "Digest by the offline model:"
	maxDigestBytes    = 600
	maxDigestLine     = 90
	minDigestLine     = 16
	digestShrinkRatio = 4
)

// digest is the offline model's summary: the start of the earlier summary and
// of the latest user messages. It takes at most a quarter of the input's size,
// or the size of its label if that is more.
func digest(input string) string {
	room := min(len(input)/digestShrinkRatio, maxDigestBytes) - len(digestLabel)
	head, conversation, _ := strings.Cut(input, "<conversation>")

	var earlier string
	if _, rest, ok := strings.Cut(head, "<earlier-summary>"); ok {
		rest, _, _ = strings.Cut(rest, "</earlier-summary>")
		earlier = excerpt(strings.Replace(rest, digestLabel, "", 1), max(room/3, 0))
	}
	if earlier != "" {
		earlier = "\n" + earlier
		room -= len(earlier)
	}

	texts := userTexts(conversation)
	if len(texts) == 0 {
		texts = []string{plainText(strings.TrimSpace(cmp.Or(conversation, input)))}
	}
	const bullet = "\n- "
	var lines []string
	for _, text := range slices.Backward(texts) {
		if room < minDigestLine {
			break
		}
		if line := excerpt(text, min(room, maxDigestLine)-len(bullet)); line != "" {
			lines = append(lines, bullet+line)
			room -= len(bullet) + len(line)
		}
	}
	slices.Reverse(lines)
	return digestLabel + earlier + strings.Join(lines, "")
}

func userTexts(conversation string) []string {
	var texts []string
	for element := range strings.SplitSeq(conversation, "</message>") {
		if _, rest, ok := strings.Cut(element, `<message role="user"`); ok {
			_, text, _ := strings.Cut(rest, ">")
			texts = append(texts, text)
		}
	}
	return texts
}
