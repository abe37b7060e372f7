package gateway

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// A node's own checks must answer within ownTimeout, since a load balancer waits for them.
	ownTimeout = time.Second
	// Projections that are more than maxLag records behind are a finding.
	maxLag = 1000
)

// Health is one list of findings, which /readyz, status, doctor and the inspector all show.
// Each node examines itself, and is ready unless one of its own findings is marked Unready.
// The deployment's findings are those of all its nodes, and what no one node can see.
type (
	// NodeCheck examines the node that it runs on. Each /readyz runs it, so it has to be quick.
	NodeCheck func(context.Context) []archive.Finding
	// DeploymentCheck examines what the nodes share. It takes no node out of service.
	DeploymentCheck func(context.Context, Status) []archive.Finding
)

// Diagnosis is the status, with all that is wrong.
type Diagnosis struct {
	archive.Findings
	Status Status `json:"status"`
}

func found(kind, remedy, format string, args ...any) archive.Finding {
	return archive.Finding{Kind: kind, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
}

func unready(kind, remedy, format string, args ...any) []archive.Finding {
	f := found(kind, remedy, format, args...)
	f.Unready = true
	return []archive.Finding{f}
}

func isUnready(f archive.Finding) bool { return f.Unready }

// examineSelf stops at the first check that takes the node out of service, since what
// later ones would find follows from that.
func (g *Gateway) examineSelf(ctx context.Context) (findings []archive.Finding) {
	ctx, cancel := context.WithTimeout(ctx, ownTimeout)
	defer cancel()
	for _, check := range slices.Concat(g.NodeChecks, []NodeCheck{g.checkContact, g.checkLog, g.checkCompletions}) {
		if findings = append(findings, check(ctx)...); slices.ContainsFunc(findings, isUnready) {
			break
		}
	}
	return findings
}

func (g *Gateway) checkContact(context.Context) []archive.Finding {
	if g.draining.Err() != nil {
		return unready("node", "Start it again once it has stopped.", "the gateway is stopping")
	}
	if !g.Peers.Connected() {
		return unready("quorum", "Start the server at nats-url, or mend the way to it. The gateway reconnects by itself.", "the gateway has no connection to NATS")
	}
	if err := g.Peers.CheckQuorum(); err != nil {
		return unready("quorum", "Start the nodes that are down, or mend the network between them.", "%v", err)
	}
	return nil
}

// checkLog asks what a turn would: that each shard takes writes, and that its projections get to its end.
func (g *Gateway) checkLog(ctx context.Context) (findings []archive.Finding) {
	for _, sh := range g.Shards {
		end, err := sh.Log.End(ctx)
		if err != nil {
			return unready("stream", electionRemedy, "the log does not answer: %v", err)
		}
		if err := sh.Log.Writable(ctx); err != nil {
			return unready("append", "Delete sessions, give NATS room, or mend what it names. The gateway then serves again by itself.", "the log takes no writes: %v", err)
		}
		if err := sh.Views.Await(ctx, end); err != nil {
			return unready("lag", lagRemedy, "%v", err)
		}
		if err := sh.Log.ConsumerError(); err != nil {
			findings = append(findings, found("consumer", "Wait if a node has just gone. Otherwise raise the limit, or grant the permission, that NATS names.", "%v", err))
		}
	}
	return findings
}

func (g *Gateway) checkCompletions(context.Context) (findings []archive.Finding) {
	failing := g.Pipeline.FailingCompletions()
	for _, id := range slices.Sorted(maps.Keys(failing)) {
		findings = append(findings, found("completion", "Give the engine a model that the gateway has, or mend that model's backend.",
			"the last %d calls of the engine %s to a model have failed, so it writes no summaries: %s", failing[id].Count, id, failing[id].Cause))
	}
	return findings
}

const (
	electionRemedy = "An election takes seconds. If this lasts, read the NATS servers' logs."
	lagRemedy      = "Wait if it has just started, or a restore is under way. Otherwise read its log, and check its disk and load."
)

func (g *Gateway) diagnose(ctx context.Context) Diagnosis {
	d := Diagnosis{archive.NoFindings(), g.status(ctx)}
	checks := slices.Concat([]DeploymentCheck{checkNodes, checkStreams}, g.DeploymentChecks, []DeploymentCheck{g.checkSessions})
	for _, check := range checks {
		for _, f := range check(ctx, d.Status) {
			d.Add(f)
		}
	}
	return d
}

func checkNodes(_ context.Context, s Status) (findings []archive.Finding) {
	for _, n := range s.Nodes {
		own := slices.Clone(n.findings)
		if n.Error != "" {
			own = append(own, unready("node", "Unless it is just starting, read its log and restart it.", "the gateway does not answer: %s", n.Error)...)
		}
		if n.Lag > maxLag && n.Ready {
			own = append(own, found("lag", lagRemedy, "the projections are %d records behind", n.Lag))
		}
		for _, q := range n.Quarantines {
			own = append(own, found("quarantine", fmt.Sprintf("Mend the engine, and run `pipeline engines release %s`.", q.Engine),
				"the engine %s is quarantined%s: it failed in %s: %s", q.Engine, q.ForWhom(), q.Operation, q.Cause))
		}
		for _, f := range own {
			f.Node = n.Name
			findings = append(findings, f)
		}
	}
	return findings
}

func checkStreams(_ context.Context, status Status) (findings []archive.Finding) {
	if !status.Quorum {
		return nil // that is a finding already, and the reason why no stream answers
	}
	for _, s := range status.Streams {
		if s.Error != "" {
			findings = append(findings, found("stream", electionRemedy, "%s", s.Error))
		}
		if len(s.Behind) > 0 {
			findings = append(findings, found("replica", "Start that node or let it catch up, and stop no other meanwhile.",
				"the stream %s is offline or behind on %s", s.Name, strings.Join(s.Behind, ", ")))
		}
		if s.Restoring {
			findings = append(findings, found("restore", "Wait for it, or if it was interrupted, run `pipeline restore` again with the same file.",
				"a restore into the stream %s is not finished", s.Name))
		}
	}
	return findings
}

func (g *Gateway) checkSessions(ctx context.Context, _ Status) (findings []archive.Finding) {
	for _, sh := range g.Shards {
		err := sh.Views.EachHead(func(head projections.Head) error {
			if head.Damage != "" {
				findings = append(findings, archive.Damaged(head, head.Err().Error()))
			}
			return ctx.Err()
		})
		if err != nil {
			findings = append(findings, found("projections_damaged", "Check the disk, and run `pipeline rebuild` against this gateway.", "the projections cannot be read: %v", err))
		}
	}
	return findings
}

func health(w http.ResponseWriter, _ *http.Request) error {
	return sendJSON(w, map[string]string{"status": "ok"})
}

func (g *Gateway) ready(w http.ResponseWriter, r *http.Request) error {
	findings := g.examineSelf(r.Context())
	if i := slices.IndexFunc(findings, isUnready); i >= 0 {
		return refuse(http.StatusServiceUnavailable, "not_ready", "", "not ready: %s. %s", findings[i].Problem, findings[i].Remedy)
	}
	return sendJSON(w, map[string]string{"status": "ready"})
}

// StatusReport is a [Diagnosis] as one flat object.
type StatusReport struct {
	archive.Findings
	Status
}

func (g *Gateway) showStatus(w http.ResponseWriter, r *http.Request) error {
	d := g.diagnose(r.Context())
	return sendJSON(w, StatusReport{d.Findings, d.Status})
}

func (g *Gateway) doctor(w http.ResponseWriter, r *http.Request) error {
	return sendJSON(w, g.diagnose(r.Context()))
}
