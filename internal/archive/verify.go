package archive

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

const (
	maxFindings = 1000

	rebuildRemedy = "Run `pipeline rebuild` against this gateway."
)

// Finding is something that is wrong, and what to do about it.
type Finding struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	Key     string `json:"key,omitempty"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	// Node names the gateway that has the problem, and Unready says that it takes no turns because of it.
	Node    string `json:"node,omitempty"`
	Unready bool   `json:"unready,omitempty"`
}

// Findings holds the first maxFindings, and counts the rest.
type Findings struct {
	OK      bool      `json:"ok"`
	List    []Finding `json:"findings"`
	Omitted int       `json:"omitted,omitempty"`
}

// NoFindings returns findings to add to.
func NoFindings() Findings { return Findings{OK: true, List: []Finding{}} }

// Add notes a finding.
func (f *Findings) Add(finding Finding) {
	if f.OK = false; len(f.List) < maxFindings {
		f.List = append(f.List, finding)
	} else {
		f.Omitted++
	}
}

// Damaged returns the finding for a session whose log cannot be read to its end.
func Damaged(head projections.Head, why string) Finding {
	if head.TooNew {
		return Finding{
			Kind: "needs_upgrade", Subject: head.Subject, Tenant: head.Tenant, Key: head.Key, Problem: why,
			Remedy: "Upgrade this gateway to the release that wrote the session. Nothing is lost.",
		}
	}
	return Finding{
		Kind: "session_damaged", Subject: head.Subject, Tenant: head.Tenant, Key: head.Key, Problem: why,
		Remedy: "Delete the session, or restore an earlier backup into a new deployment.",
	}
}

// Report is the outcome of a verification.
type Report struct {
	Findings
	Sessions int    `json:"sessions"`
	Records  uint64 `json:"records"`
	// Accepted is how many unexplained sequences will not be reported again.
	Accepted int64 `json:"accepted,omitempty"`
}

type verification struct {
	Report
	// fresh holds projections of each shard that were made from the log just now.
	fresh []*projections.DB
	// faults holds those of this node's disk, by subject.
	faults map[string][]fault
}

// Verify checks this node's files, reads the whole log, folds every session, and compares
// this gateway's projections with the result. With acceptGaps, gaps that nothing explains
// are noted in the log instead of being reported.
func (d Deployment) Verify(ctx context.Context, acceptGaps bool, progress Progress) (Report, error) {
	v := &verification{Report: Report{Findings: NoFindings()}}
	if readable, err := v.checkDisk(ctx, d.Disk); err != nil || !readable {
		return v.Report, err
	}
	for _, sh := range d.Shards {
		fresh, err := sh.Views.Scratch()
		if err != nil {
			return Report{}, err
		}
		defer fresh.Discard()
		v.fresh = append(v.fresh, fresh)
	}
	// Reading is the first half of the work, and folding the second.
	notes, total, folded := make([]uint64, len(d.Shards)), uint64(0), uint64(0)
	ends, err := d.read(ctx, func(done, all uint64) { total = all; progress(done, 2*all) }, func(shard int, r events.Record) error {
		if v.Records++; store.IsNote(r) {
			notes[shard]++
		}
		v.forgetDeleted(r)
		return project(v.fresh[shard], r)
	})
	if err == nil {
		err = v.reportFaults()
	}
	for i := 0; err == nil && i < len(d.Shards); i++ {
		// Every sequence went to a note or a frame, and frames are numbered across deletions.
		gaps := int64(ends[i] - notes[i])
		err = v.fresh[i].EachHead(func(head projections.Head) error {
			gaps, folded = gaps-int64(head.Frames()), folded+head.Frames()
			progress(total+min(folded, total), 2*total)
			return errors.Join(ctx.Err(), v.checkSession(head))
		})
		if err == nil {
			err = v.checkViews(ctx, d.Shards[i], v.fresh[i], ends[i])
		}
		if err == nil {
			err = v.checkLength(ctx, d.Shards[i])
		}
		if err == nil {
			err = v.checkGaps(ctx, d.Shards[i], v.fresh[i], gaps, acceptGaps)
		}
	}
	return v.Report, err
}

func (v *verification) checkGaps(ctx context.Context, sh Shard, fresh *projections.DB, gaps int64, accept bool) error {
	log := sh.Log
	note, err := log.Note(ctx)
	if err == nil && (gaps != note.Offset || note.Offset > 0) {
		err = fresh.EachHead(func(head projections.Head) error { return v.checkEnd(ctx, sh, head) })
	}
	if gaps -= note.Offset; err != nil || gaps == 0 {
		return err
	}
	if accept {
		note.Offset, v.Accepted = note.Offset+gaps, v.Accepted+max(gaps, -gaps)
		_, err := log.SetNote(ctx, note)
		return err
	}
	state, err := log.State(ctx)
	problem := fmt.Sprintf("the stream %s has lost %d record(s) that no tombstone explains, so a session may lack its last frames", state.Name, gaps)
	if gaps < 0 {
		problem = fmt.Sprintf("the stream %s has used %d sequence(s) fewer than its frames' numbers need, so records were lost before a restore or cut from its end", state.Name, -gaps)
	}
	v.Add(Finding{Kind: "gap", Problem: problem, Remedy: "Restore a backup into a new deployment, or live with the loss: `pipeline verify --accept-gaps`."})
	return err
}

// checkEnd finds whose a lost record was, while JetStream's index still has it as a
// subject's last: asked for that, JetStream says that the subject has none.
func (v *verification) checkEnd(ctx context.Context, sh Shard, head projections.Head) error {
	end, err := sh.Log.SubjectEnd(ctx, head.Subject)
	if err != nil || end != 0 || head.Damage != "" {
		return err
	}
	if served, _ := sh.Views.Head(head.Subject); served.Frames() <= head.Version { // or else it has been reported
		v.Add(Damaged(head, fmt.Sprintf("the frame after number %d is unreadable", head.Version)))
	}
	return nil
}

func (v *verification) checkSession(head projections.Head) error {
	err := head.Err()
	if head.Exists() {
		if v.Sessions++; err == nil {
			load := func(subject string) (*projections.DB, error) { return v.views(subject), nil }
			_, err = projections.Loader(load).Fold(head, head.Version, nil)
		}
	}
	if projections.IsStopped(err) {
		v.Add(Damaged(head, err.Error()))
		return nil
	}
	return err
}

func (v *verification) views(subject string) *projections.DB {
	return v.fresh[store.ShardOf(subject, len(v.fresh))]
}

// checkViews compares the projections that serve with fresh ones, which end at end.
func (v *verification) checkViews(ctx context.Context, sh Shard, fresh *projections.DB, end uint64) error {
	err := sh.Views.Check()
	if err == nil {
		err = sh.Views.Await(ctx, fresh.Applied())
	}
	if err == nil {
		err = sh.Views.EachHead(func(served projections.Head) error {
			return errors.Join(ctx.Err(), v.compare(served, fresh, end))
		})
	}
	if err == nil {
		err = fresh.EachHead(func(head projections.Head) error {
			served, err := sh.Views.Head(head.Subject)
			if err == nil && served.Subject == "" {
				v.Add(differs(head, "the projections lack the session"))
			}
			return err
		})
	}
	if errors.Is(err, projections.ErrFileDamaged) {
		v.Add(Finding{Kind: "projections_damaged", Problem: err.Error(), Remedy: "The gateway rebuilds it by itself: verify again, and check the disk."})
		return nil
	}
	return err
}

// compare needs only the heads: each holds the hash of its chain, and the file's own
// checksums cover what is stored with it.
func (v *verification) compare(served projections.Head, fresh *projections.DB, end uint64) error {
	head, err := fresh.Head(served.Subject)
	if err != nil || served.Seq > end || head.Damage != "" { // it has moved on, or has been reported
		return err
	}
	a, _ := json.Marshal(served) // a head holds nothing that can fail
	b, _ := json.Marshal(head)
	switch {
	case served.Frames() > head.Frames():
		v.Add(Damaged(served, fmt.Sprintf("the log ends with frame %d, and once had frame %d", head.Version, served.Frames())))
	case !bytes.Equal(a, b):
		v.Add(differs(head, fmt.Sprintf("the projections, at frame %d, differ from the log, at frame %d", served.Version, head.Version)))
	}
	return nil
}

func differs(head projections.Head, problem string) Finding {
	return Finding{Kind: "projections_differ", Subject: head.Subject, Tenant: head.Tenant, Key: head.Key, Problem: problem, Remedy: rebuildRemedy}
}
