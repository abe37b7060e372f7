package bench

import (
	"context"
	"io/fs"
	"path/filepath"
)

// Disk is what one kind of session adds to a data folder, with its projections.
type Disk struct {
	Case         string `json:"case"`
	Steps        int    `json:"steps"`
	ContentBytes int    `json:"contentBytes"`
	DiskBytes    int64  `json:"diskBytes"`
	// Ratio is of those two. Goal is the most that it should be, if the case has one.
	Ratio float64 `json:"ratio"`
	Goal  float64 `json:"goal,omitzero"`
}

// diskCase is a kind of session. Its talk returns the bytes of content that it said.
type diskCase struct {
	name, data string
	steps      int
	goal       float64
	flags      []string
	talk       func(ctx context.Context, url string, steps int) (int, error)
}

func (r *run) disk(ctx context.Context) error {
	for _, c := range []diskCase{
		{"coding, with results of 20 KB", "large", 1000, 1.4, messagesBackend, coding(largeResult)},
		{"coding, with results of 2 KB", "small", 3000, 0, messagesBackend, coding(largeResult / 10)},
		{"chat, with messages of 200 bytes", "chat", 5000, 6, nil, r.chatting},
	} {
		d, err := r.onDisk(ctx, c)
		if err != nil {
			return err
		}
		r.report.Disk = append(r.report.Disk, d)
	}
	return nil
}

func coding(resultBytes int) func(context.Context, string, int) (int, error) {
	return func(ctx context.Context, url string, steps int) (int, error) {
		a := newAgent(url, 0, resultBytes)
		a.compacts = true
		_, err := takeTurns(ctx, a, steps)
		return a.content, err
	}
}

func (r *run) chatting(ctx context.Context, url string, turns int) (int, error) {
	r.model.prose.Store(true)
	defer r.model.prose.Store(false)
	_, err := takeTurns(ctx, newConversation(style{reshaped: true, prose: true}, 0, url), turns)
	return turns * 2 * messageBytes, err
}

// onDisk compares the folder of a gateway that has stopped with what it took when it was empty.
func (r *run) onDisk(ctx context.Context, c diskCase) (Disk, error) {
	d, folder := Disk{Case: c.name, Steps: r.sized(c.steps), Goal: c.goal}, filepath.Join(r.Dir, c.data)
	g, err := r.gateway(ctx, c.data)
	if err != nil {
		return d, err
	}
	g.stop()
	empty, err := folderBytes(folder)
	if err != nil {
		return d, err
	}
	if g, err = r.gateway(ctx, c.data, c.flags...); err != nil {
		return d, err
	}
	if d.ContentBytes, err = c.talk(ctx, g.url, d.Steps); err != nil {
		return d, err
	}
	g.stop()
	full, err := folderBytes(folder)
	d.DiskBytes = full - empty
	d.Ratio = float64(d.DiskBytes) / float64(d.ContentBytes)
	return d, err
}

// folderBytes counts as du does, but for the reserve against a full disk. That holds nothing, and stops growing at 16 MiB.
func folderBytes(folder string) (total int64, _ error) {
	err := filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "reserve" {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += allocated(info)
		}
		return err
	})
	return total, err
}
