package wire

// Sequence is for an API that ends each block before it begins the next. Others may stream
// several calls at once, or text in the middle of one. Its zero value is ready.
type Sequence struct {
	// inCall says that the call with the number call is the latest block.
	inCall    bool
	call      int
	arguments Nesting
	waiting   []Delta
}

// Add returns the deltas that can be written now. A call is over once its arguments are whole.
func (s *Sequence) Add(d Delta) []Delta {
	ready := s.offer(d, nil)
	for len(s.waiting) > 0 && s.arguments.Closed {
		ready = s.offerWaiting(ready)
	}
	return ready
}

// Flush returns the deltas that still wait, for the end of a reply.
func (s *Sequence) Flush() (ready []Delta) {
	for len(s.waiting) > 0 {
		s.inCall = false
		ready = s.offerWaiting(ready)
	}
	return ready
}

func (s *Sequence) offerWaiting(ready []Delta) []Delta {
	waiting := s.waiting
	s.waiting = nil
	for _, d := range waiting {
		ready = s.offer(d, ready)
	}
	return ready
}

func (s *Sequence) offer(d Delta, ready []Delta) []Delta {
	switch {
	case d.Kind == DeltaArguments && s.inCall && d.Call == s.call:
	case d.Kind == DeltaArguments && d.Call <= s.call:
		return ready // it follows arguments that were whole
	case len(s.waiting) > 0, s.inCall && !s.arguments.Closed:
		s.waiting = append(s.waiting, d)
		return ready
	case d.Kind == DeltaCall:
		s.inCall, s.call, s.arguments = true, d.Call, Nesting{}
	default:
		s.inCall = false
		return append(ready, d)
	}
	s.arguments.Scan(d.Text)
	return append(ready, d)
}

// Nesting follows JSON text piece by piece to tell when its outermost bracket
// has closed. Parsing the text again after each piece would be quadratic.
type Nesting struct {
	Started, Closed   bool
	depth             int
	inString, escaped bool
}

// Scan takes the next piece.
func (n *Nesting) Scan(piece string) {
	for i := range len(piece) {
		n.Started = true
		switch c := piece[i]; {
		case n.escaped:
			n.escaped = false
		case n.inString:
			n.escaped, n.inString = c == '\\', c != '"'
		case c == '"':
			n.inString = true
		case c == '{' || c == '[':
			n.depth++
			n.Closed = false
		case c == '}' || c == ']':
			n.depth--
			n.Closed = n.depth == 0
		}
	}
}
