package recall

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

// maxTerms of a prompt are used, the rarest.
const maxTerms = 32

// question is what a prompt asks of an archive.
type question struct {
	matches []search.Match
	// named marks the speakers that it names, and is nil if there are none.
	named   []bool
	periods []period
	// ofAnswer says that it asks what the assistant has said.
	ofAnswer bool
}

// pastAnswer matches "you suggested", "did you" and their like.
var pastAnswer = regexp.MustCompile(`(?i)\b(?:did you|you(?: had| have|['’]ve| just| \w+ly)? (?:\w{3,}ed|said|told|gave|wrote|made|sent|came up)|` +
	`your (?:last|earlier|previous|first)|our (?:last|earlier|previous) (?:chat|conversation|discussion))\b|` +
	`[你您](?:之前|以前|刚才|上次|说过|说的|提到|推荐的|推荐过)|教えてくれた|教えてもらった|言っていた|言ってた`)

// isSlight is true of a prompt such as "and why is that?", which leans on the one before.
func isSlight(prompt string) bool {
	for word := range search.Words(prompt) {
		if search.Term(word) != "" {
			return false
		}
	}
	return true
}

// read takes the time at which the prompt was written.
func (a *archive) read(prompt string, asked time.Time) (q question) {
	prompt = search.Shorten(prompt)
	q.periods = periodsIn(prompt)
	if q.periods == nil {
		q.periods = a.periodsBefore(prompt, asked)
		if q.periods != nil {
			prompt = relativeDate.ReplaceAllString(prompt, " ") // on that day, nobody called it yesterday
		}
	}
	words := slices.Collect(search.Words(prompt))
	q.named, q.ofAnswer = a.namedIn(prompt, words), pastAnswer.MatchString(prompt)
	// People say each other's names mostly in greetings, so a name is matched by who speaks.
	words = slices.DeleteFunc(words, func(word string) bool {
		return slices.ContainsFunc(a.speakers, func(s speaker) bool { return len(s.name.words) == 1 && s.name.words[0] == word })
	})
	q.matches = a.words.Lookup(slices.Values(words), maxTerms)
	return q
}

// periodsBefore returns the prompt's relative dates, if anything was said in them. If nothing was, as in a
// conversation that is taken up after a long time, they count from its latest message.
func (a *archive) periodsBefore(prompt string, asked time.Time) []period {
	if len(a.passages) == 0 {
		return nil
	}
	for _, now := range []time.Time{asked, timeOf(a.passages[len(a.passages)-1].minute)} {
		if periods := relativePeriods(prompt, now); periods == nil || slices.ContainsFunc(periods, a.hasAnyIn) {
			return periods
		}
	}
	return nil
}

func (a *archive) hasAnyIn(p period) bool {
	d := dates{periods: []period{p}}
	return slices.ContainsFunc(a.passages, func(said passage) bool { return d.closeness(said.minute) > 0 })
}

// mostPeriods of each kind are read from a prompt.
const mostPeriods = 4

// period is a time that a question names.
type period interface {
	// closeness is from 0, for what was said at quite another time, to 2.
	closeness(said time.Time) float32
}

// date is one of which any part may be left open, as 0.
type date struct{ year, month, day int }

const monthNames = `january|february|march|april|may|june|july|august|september|october|november|december`

var (
	englishDate = regexp.MustCompile(`(?i)(?:\b(\d{1,2})(?:st|nd|rd|th)?(?: of)? )?\b(` + monthNames + `)\b(?: (\d{1,2})(?:st|nd|rd|th)?\b)?(?:,? ?(?:of )?(\d{4})\b)?`)
	numericDate = regexp.MustCompile(`\b(\d{4})-(\d\d)(?:-(\d\d))?\b|(?:(\d{4})年)?(\d{1,2})月(?:(\d{1,2})[日号])?`)
	verbMay     = regexp.MustCompile(`(?:^|[.!?,] |\n)May (?:I|we)\b`)
	bareYear    = regexp.MustCompile(`\b(?:19|20)\d\d\b`)
)

// periodsIn finds the first few dates that text names.
func periodsIn(text string) (periods []period) {
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // none is 0
		return n
	}
	for _, m := range englishDate.FindAllStringSubmatch(verbMay.ReplaceAllString(text, " "), mostPeriods) {
		if m[0] != "may" { // which is a verb
			periods = append(periods, date{number(m[4]), 1 + slices.Index(strings.Split(monthNames, "|"), strings.ToLower(m[2])), max(number(m[1]), number(m[3]))})
		}
	}
	for _, m := range numericDate.FindAllStringSubmatch(text, mostPeriods) {
		periods = append(periods, date{number(m[1] + m[4]), number(m[2] + m[5]), number(m[3] + m[6])})
	}
	if year := bareYear.FindString(text); periods == nil && year != "" {
		periods = append(periods, date{year: number(year)})
	}
	return periods
}

// closeness is highest for what was said in a narrow period. The days after count too,
// since that is when people tell what they did.
func (p date) closeness(said time.Time) float32 {
	const daysAfter = 10
	for ago := range daysAfter + 1 {
		year, month, day := said.AddDate(0, 0, -ago).Date()
		switch {
		case p.year != 0 && p.year != year, p.month != 0 && p.month != int(month), p.day != 0 && p.day != day:
		case p.month == 0:
			return 0.2
		case p.day != 0:
			return 2 - float32(ago)/daysAfter
		case ago == 0:
			return 1
		default:
			return 0.5
		}
	}
	if p.day != 0 {
		return date{p.year, p.month, 0}.closeness(said) / 2
	}
	return 0
}
