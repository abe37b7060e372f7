package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/turnpipe/turnpipe/events"
)

// checkDisk gathers the faults. It reports at once any that makes the log unsafe to read.
func (v *verification) checkDisk(ctx context.Context, disk Disk) (readable bool, err error) {
	faults, err := disk.faults(ctx)
	v.faults = map[string][]fault{}
	for _, f := range faults {
		if v.faults[f.Subject] = append(v.faults[f.Subject], f); f.perilous {
			finding := f.finding()
			finding.Problem += "; the log was not read, since JetStream might cut the file off there"
			v.Add(finding)
		}
	}
	return v.OK, err
}

// forgetDeleted drops the faults in the records that a tombstone has replaced.
func (v *verification) forgetDeleted(r events.Record) {
	if len(v.faults[r.Subject]) == 0 {
		return
	}
	if frame, err := r.Decode(); err == nil && frame.IsTombstone() {
		v.faults[r.Subject] = slices.DeleteFunc(v.faults[r.Subject], func(f fault) bool { return f.Seq < r.Seq })
	}
}

func (v *verification) reportFaults() error {
	for _, subject := range slices.Sorted(maps.Keys(v.faults)) {
		for _, f := range v.faults[subject] {
			finding := f.finding()
			if frameSubject.MatchString(subject) {
				head, err := v.views(subject).Head(subject)
				if err != nil {
					return err
				}
				finding.Tenant, finding.Key = head.Tenant, head.Key
			}
			v.Add(finding)
		}
	}
	return nil
}

// checkLength finds a stream that has been cut off while its server runs. The projections
// of a replicated one can be ahead of its leader with nothing lost.
func (v *verification) checkLength(ctx context.Context, sh Shard) error {
	applied := sh.Views.Applied()
	state, err := sh.Log.State(ctx)
	if err == nil && state.Replicas <= 1 && state.Last < applied {
		v.Add(Finding{
			Kind: "gap", Problem: fmt.Sprintf("the stream %s ends at sequence %d, and once reached %d", state.Name, state.Last, applied),
			Remedy: "Restart the gateway with its projections, which then stop the sessions that lost frames.",
		})
	}
	return err
}

// faults returns those that the files have now, which a server may be writing, and those
// that were cured. A voided record is left out, since the log itself tells of it.
func (d Disk) faults(ctx context.Context) (all []fault, err error) {
	err = d.eachBlock(func(s *survey, block string) error {
		faults, _, err := s.examine(block, true)
		for _, f := range faults {
			f.Lost = nil
			all = append(all, f)
		}
		return errors.Join(err, ctx.Err())
	})
	if err != nil {
		return nil, err
	}
	reports, err := os.ReadDir(d.Reports)
	for _, report := range reports {
		if filepath.Ext(report.Name()) != ".json" {
			continue
		}
		f := fault{report: filepath.Join(d.Reports, report.Name())}
		text, err := os.ReadFile(f.report)
		if err == nil {
			err = json.Unmarshal(text, &f)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", f.report, err)
		}
		if f.Lost = nil; f.Cure != voided {
			all = append(all, f)
		}
	}
	return all, unlessGone(err)
}

func (f fault) finding() Finding {
	where := fmt.Sprintf("at byte %d of %s", f.Offset, f.Block)
	switch {
	case f.report == "":
		return Finding{
			Kind: "record_damaged", Subject: f.Subject, Problem: "a record fails its checksum, " + where,
			Remedy: "Check the disk, and restart this gateway. It mends the file, or says what to do.",
		}
	case f.Cure == shortened:
		return Finding{
			Kind: "records_cut", Problem: fmt.Sprintf("the stream in %s lost its end, which was at sequence %d, so a session may lack its last frames", f.Block, f.Seq),
			Remedy: "Restore a backup into a new deployment, or live with the loss: delete " + f.report + ".",
		}
	case f.Cure == repaired:
		return Finding{
			Kind: "record_repaired", Subject: f.Subject, Problem: "a bit was flipped in the record " + where + ", and has been put back",
			Remedy: "Nothing is lost. Check the disk, and then delete " + f.report + ".",
		}
	}
	return Finding{
		Kind: "records_cut", Problem: fmt.Sprintf("%d bytes were cut out %s, so a session may lack its last frames", f.Size, where),
		Remedy: "Restore a backup into a new deployment, or live with the loss: delete " + f.report + ", which holds those bytes.",
	}
}
