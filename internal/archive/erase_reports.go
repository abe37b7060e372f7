package archive

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

var anySubject = regexp.MustCompile(`pipeline\.log\.[0-9a-f]\.[0-9a-f]{32}|\$O\.\w+\.C\.\w{22}`)

// eraseReports takes deleted sessions out of the bytes that the stream's reports have kept.
func (d Disk) eraseReports(stream string, due deletions) error {
	reports, err := os.ReadDir(d.Reports)
	if err != nil {
		return unlessGone(err)
	}
	for _, report := range reports {
		path := filepath.Join(d.Reports, report.Name())
		if filepath.Ext(path) != ".json" {
			continue
		}
		text, err := os.ReadFile(path)
		if unlessGone(err) != nil {
			return err
		}
		var f fault
		if json.Unmarshal(text, &f) != nil || filepath.Base(filepath.Dir(filepath.Dir(f.Block))) != stream {
			continue
		}
		if kept := withoutDeleted(f.Lost, due); len(kept) < len(f.Lost) {
			f.Lost = kept
			text, _ = json.Marshal(f) // it holds nothing that can fail
			if err := replaceFile(path, text); err != nil {
				return err
			}
		}
	}
	return nil
}

// withoutDeleted splits damaged bytes at the subjects in them, since their sizes cannot be trusted.
// What comes before the first subject may be any session's, so it goes too.
func withoutDeleted(lost []byte, due deletions) (kept []byte) {
	end := len(lost)
	var parts [][]byte
	for _, match := range slices.Backward(anySubject.FindAllIndex(lost, -1)) {
		start := match[0] - prefixBytes
		if start < 0 {
			break
		}
		deletedAt, deleted := due[string(lost[match[0]:match[1]])]
		if !deleted || raw(lost[start:]).seq() >= deletedAt {
			parts = append(parts, lost[start:end])
		}
		end = start
	}
	slices.Reverse(parts)
	return slices.Concat(parts...)
}
