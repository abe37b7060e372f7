package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
)

const (
	messageBytes = 200
	textCount    = 4096
)

const words = `the a of and to in is that for it on with as was be at this from or have an they which one you had not
but what all were when we there can your said each she do how their if will up other about out many then them these
order ticket flight morning window garden invoice branch server letter kitchen meeting weather station number report
review deploy travel change return cancel remember explain compare measure finish borrow deliver answer follow arrive
early later quickly perhaps already because although between without during yellow narrow careful ordinary difficult`

// texts are seeded prose, with a number in each so that no two are alike.
var texts = sync.OnceValue(func() []string {
	random, vocabulary := rand.New(rand.NewPCG(1, 2)), strings.Fields(words)
	all := make([]string, textCount)
	for i := range all {
		var text strings.Builder
		for fmt.Fprintf(&text, "Note %d:", i); text.Len() < messageBytes; {
			text.WriteString(" " + vocabulary[random.IntN(len(vocabulary))])
		}
		all[i] = text.String()[:messageBytes-1] + "."
	}
	return all
})

// text is the content of a conversation's message at that position. It needs no escaping.
func text(position int) string { return texts()[position%textCount] }
