package gateway

import (
	"bytes"
	"cmp"
	"context"
	"net/http"

	"github.com/turnpipe/turnpipe/internal/replay/explain"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// maxReruns bounds those that run at once, and maxRerunBytes the log of one, since each holds several copies of it.
	maxReruns     = 1
	maxRerunBytes = 128 << 20
	minRerunSize  = 256
)

type whatIfParams struct {
	Engine           string `json:"engine"`
	ContextWindow    int    `json:"contextWindow"`
	CompactThreshold int    `json:"compactThreshold"`
	// Step asks for one prompt of the rerun, and Find for whether that has a text.
	Step string `json:"step"`
	Find string `json:"find"`
}

type whatIfAnswer struct {
	Engine string        `json:"engine"`
	Totals whatif.Totals `json:"totals"`
	Steps  []whatif.Row  `json:"steps"`
	// Error is the engine's failure, at the step after the last.
	Error   string               `json:"error,omitempty"`
	Body    string               `json:"body,omitempty"`
	Sources *explain.Explanation `json:"sources,omitempty"`
}

// whatIf reruns a session through an engine. It changes nothing, and calls no model.
func (g *Gateway) whatIf(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params whatIfParams
	if err := g.readParams(w, r, &params); err != nil {
		return err
	}
	options, query, err := params.check()
	if err != nil {
		return err
	}
	leave, err := g.reruns.Enter(r.Context(), name.Tenant, 1)
	if err != nil {
		return err
	}
	defer leave()
	recording, err := g.record(r.Context(), name)
	if err != nil {
		return err
	}
	answer := whatIfAnswer{Engine: cmp.Or(params.Engine, recording.Engine), Steps: []whatif.Row{}}
	choice, ready := g.Engines.Ready(answer.Engine, name.Tenant)
	if !ready {
		return refuse(http.StatusConflict, "engine_unavailable", "engine", "the engine %.64q is unknown, or cannot take calls now", answer.Engine)
	}
	options.Engine, options.Log = choice.Client, &whatif.Log{}
	answer.Totals, err = recording.Rerun(r.Context(), options, func(row whatif.Row) error {
		answer.Steps = append(answer.Steps, row.Abridged())
		return nil
	})
	if err != nil {
		answer.Error = err.Error()
	}
	if params.Step != "" || params.Find != "" {
		if err := answer.addStep(r.Context(), options.Log, cmp.Or(params.Step, explain.Latest), query); err != nil {
			return err
		}
	}
	return sendJSON(w, answer)
}

func (p whatIfParams) check() (o whatif.Options, q explain.Query, err error) {
	for name, size := range map[string]int{"contextWindow": p.ContextWindow, "compactThreshold": p.CompactThreshold} {
		if size != 0 && (size < minRerunSize || size > 1<<30) {
			return o, q, invalid(name, "%s must be from %d to %d tokens", name, minRerunSize, 1<<30)
		}
	}
	if p.Find != "" {
		if q, err = explain.NewQuery(p.Find); err != nil {
			return o, q, invalid("find", "%v", err)
		}
	}
	if o.Window = p.ContextWindow; p.CompactThreshold > 0 {
		o.Adjust = func(l *turn.Limits) { l.Threshold = turn.Threshold{Tokens: p.CompactThreshold} }
	}
	return o, q, nil
}

func (g *Gateway) record(ctx context.Context, name turn.Name) (*whatif.Recording, error) {
	err := g.Pipeline.View(ctx, name, func(state *projections.Session) error {
		if state.Bytes > maxRerunBytes {
			return turn.Refuse(turn.CodeTooLarge, "key", "the gateway reruns a log of at most %d bytes: export it, and use `pipeline replay`", maxRerunBytes)
		}
		return nil
	})
	var log bytes.Buffer
	if err == nil {
		err = g.Pipeline.Export(ctx, name, &log)
	}
	if err != nil {
		return nil, err
	}
	return whatif.LoadChecked(log.Bytes())
}

func (a *whatIfAnswer) addStep(ctx context.Context, log *whatif.Log, name string, q explain.Query) error {
	step, err := log.Step(name)
	if err != nil {
		return err
	}
	body, err := log.Body(step)
	if err == nil {
		a.Body = string(body)
		a.Sources, err = log.Explain(ctx, step, q)
	}
	return err
}
