// Package measure says what a session's prompts cost, and whether each held what its reply went on
// to use. It needs no model and knows no tool: it is given each prompt, the prompt that sending
// everything would have been, and the reply that really came. "pipeline eval --help" has the method.
package measure

import "github.com/turnpipe/turnpipe/engine"

// Prices are relative to that of an input token which no cache has to do with.
const (
	repeatedPrice = 0.1
	freshPrice    = 1.25
	outputPrice   = 5
)

// Step is one call to the model.
type Step struct {
	// Prompt is what the model is sent, and Everything what it would be sent if nothing were left out.
	// Both are in the order that it reads them, with the tools and the system prompt as entries of any
	// role but the user's. They must not change afterwards. Prompt is empty if the step was refused.
	Prompt, Everything []engine.Entry
	Reply              engine.Message
}

// Meter measures the steps of one session, in order. Its zero value is ready.
type Meter struct {
	score    Score
	previous []engine.Entry
	// texts holds the wording of each entry of the latest prompt.
	texts   []string
	history history
	users   userMessages
}

// Score returns that of the steps so far.
func (m *Meter) Score() Score { return m.score }

// AddAside charges for a call beside the steps, such as one for a summary.
func (m *Meter) AddAside(inputTokens, outputTokens int) {
	m.score.Asides++
	m.score.Cost.Add(Share{Part: freshPrice * float64(inputTokens)})
	m.AddOutput(outputTokens)
}

// AddOutput charges for the answer to such a call, if that is known only later.
func (m *Meter) AddOutput(tokens int) { m.score.Cost.Add(Share{Part: outputPrice * float64(tokens)}) }

// Add measures the next step.
func (m *Meter) Add(step Step) {
	m.score.Steps++
	known := sharedPrefix(m.history.entries, step.Everything)
	m.score.Cost.Add(Share{Whole: price(step.Everything, known)})
	if known < len(m.history.entries) { // the session has gone to another branch
		m.history, m.users = history{}, userMessages{}
	}
	m.history.extend(step.Everything)

	repeated := sharedPrefix(m.previous, step.Prompt)
	m.score.Cost.Add(Share{Part: price(step.Prompt, repeated)})
	m.score.Tokens += engine.TotalTokens(step.Prompt)
	if len(step.Prompt) == 0 {
		m.score.Refused++
	}
	m.previous, m.texts = step.Prompt, m.texts[:repeated]
	for _, e := range step.Prompt[repeated:] {
		m.texts = append(m.texts, wording(e.Message))
	}

	names, lines := usedBy(step.Reply)
	m.score.Names.Add(m.coverage(names))
	m.score.Lines.Add(m.coverage(lines))
	m.score.UserMessages.Add(m.users.coverage(step.Everything, m.texts, repeated))
}

// coverage is one step's part in a share of steps. A step counts if any of what it used had appeared
// before, and is covered if all of that is in the prompt.
func (m *Meter) coverage(used []string) (step Share) {
	for _, phrase := range used {
		if !m.history.holds(phrase) {
			continue
		}
		if !anyHolds(m.texts, phrase) {
			return Share{Whole: 1}
		}
		step = Share{Part: 1, Whole: 1}
	}
	return step
}

func sharedPrefix(a, b []engine.Entry) (n int) {
	for n < min(len(a), len(b)) && a[n].Equal(b[n].Message) {
		n++
	}
	return n
}

// price is that of a prompt whose first entries repeat the one before.
func price(prompt []engine.Entry, repeated int) float64 {
	return repeatedPrice*float64(engine.TotalTokens(prompt[:repeated])) + freshPrice*float64(engine.TotalTokens(prompt[repeated:]))
}
