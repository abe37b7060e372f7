package shadow

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/internal/replay/measure"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
)

// maxListed bounds the sessions that a report lists.
const maxListed = 100

// Result is one session's. Its recorded scores are the serving engine's, and those of the rerun the shadow's.
type Result struct {
	Tenant    string    `json:"tenant,omitempty"`
	Key       string    `json:"key"`
	SessionID string    `json:"sessionId"`
	UpdatedAt time.Time `json:"updatedAt"`
	whatif.Scores
	// Failure is why the rerun stopped, at the step after its last.
	Failure  string `json:"failure,omitempty"`
	failedAt time.Time
}

// Query picks one tenant's sessions, or all if that is nil. Key, if set, picks one of them.
type Query struct {
	Tenant *string `json:"tenant"`
	Key    string  `json:"key"`
	// After is the session id that the page before ended with.
	After string `json:"after"`
}

// Report sets the shadow engine beside the serving one.
type Report struct {
	// Engine is empty if there is no shadow.
	Engine string `json:"engine"`
	// Sessions counts those that were measured, and Failed those in which the engine failed.
	// Waiting counts the sessions of all tenants that it has yet to catch up with.
	Sessions int           `json:"sessions"`
	Failed   int           `json:"failed"`
	Waiting  int           `json:"waiting"`
	Serving  measure.Score `json:"serving"`
	Shadow   measure.Score `json:"shadow"`
	// Data holds the latest sessions.
	Data []Result `json:"data"`
}

// Findings are one gateway's part in a report.
type Findings struct {
	Engine  string   `json:"engine"`
	Waiting int      `json:"waiting"`
	Results []Result `json:"results"`
}

// pageSize keeps a page of findings within one message on the bus.
const pageSize = 200

// Gather collects a gateway's findings from its pages.
func Gather(q Query, page func(Query) (Findings, error)) (all Findings, _ error) {
	for {
		f, err := page(q)
		all = Findings{f.Engine, f.Waiting, append(all.Results, f.Results...)}
		if err != nil || len(f.Results) < pageSize {
			return all, err
		}
		q.After = f.Results[pageSize-1].SessionID
	}
}

// Page returns the next of this gateway's findings. It never fails.
func (s *Shadow) Page(q Query) (Findings, error) {
	s.mu.Lock()
	f := Findings{s.engine, s.waiting.Len(), s.results.Values()}
	s.mu.Unlock()
	f.Results = slices.DeleteFunc(f.Results, func(r Result) bool {
		return r.SessionID <= q.After || q.Tenant != nil && r.Tenant != *q.Tenant || q.Key != "" && r.Key != q.Key
	})
	slices.SortFunc(f.Results, func(a, b Result) int { return cmp.Compare(a.SessionID, b.SessionID) })
	f.Results = f.Results[:min(len(f.Results), pageSize)]
	return f, nil
}

// Merge takes the findings of the gateways that have own's engine. A session that has moved
// between them counts once, as the one that followed it furthest has it.
func Merge(own Findings, others ...Findings) Report {
	report, furthest := Report{Engine: own.Engine}, map[string]Result{}
	for _, f := range append(others, own) {
		if f.Engine != own.Engine {
			continue
		}
		report.Waiting += f.Waiting
		for _, r := range f.Results {
			if r.Recorded.Steps >= furthest[r.SessionID].Recorded.Steps && (r.Recorded.Steps > 0 || r.Failure != "") {
				furthest[r.SessionID] = r
			}
		}
	}
	all := slices.SortedFunc(maps.Values(furthest), func(a, b Result) int {
		return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(a.SessionID, b.SessionID))
	})
	for _, r := range all {
		report.Serving.Add(r.Recorded)
		report.Shadow.Add(r.Rerun)
		if r.Failure != "" {
			report.Failed++
		}
	}
	report.Sessions, report.Data = len(all), append([]Result{}, all[:min(len(all), maxListed)]...)
	return report
}

// resultFor forgets the result of a session that has been deleted.
func (s *Shadow) resultFor(subject, sessionID string) Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r, has := s.results.Peek(subject); has && r.SessionID == sessionID {
		return r
	}
	s.results.Remove(subject)
	return Result{}
}

func (s *Shadow) keep(engine, subject string, r Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if engine == s.engine {
		s.results.Add(subject, r)
	}
}
