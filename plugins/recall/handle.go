package recall

import (
	"strconv"
	"strings"
)

// handle is a message's number in the transcript, from 1, as in a summary's headings. Those of the open turn
// have the numbers that its commit will give them. It is 0 for a message that only the client's view has.
type handle int

// String gives the one form that a model sees, such as [m12].
func (h handle) String() string {
	if h == 0 {
		return "[no handle]"
	}
	return "[m" + strconv.Itoa(int(h)) + "]"
}

// parseHandle also takes the forms that a model may shorten one to: m12 and 12.
func parseHandle(text string) (h handle, valid bool) {
	n, err := strconv.Atoi(strings.Trim(text, "[]mM# "))
	return handle(n), err == nil && n > 0
}
