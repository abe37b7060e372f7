package usage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	keptDays = 400
	// Clients choose the names of models, so a tenant's beyond maxModels in one day count as Other.
	maxModels = 64
	// Other stands for the names that there was no room for.
	Other = "(other)"
	// The file is rewritten as sums once it has grown by its own size and minGrowthBytes.
	minGrowthBytes = 256 << 10
	// mendEvery is how often a file that could not be written is tried again.
	mendEvery = 10 * time.Second
)

// Row is what one tenant has used of one model.
type Row struct {
	Tenant string `json:"tenant"`
	Model  string `json:"model"`
	Count
}

// line is a line of the file. Lines for the same day, tenant and model add up.
type line struct {
	Day string `json:"day"`
	Row
}

type tenantDay struct{ tenant, day string }

// Ledger holds the usage of one gateway's calls, by tenant, day and model. It is apart from the
// log, which has nothing of requests without a session and forgets a deleted one. Each call is appended
// to a file, but not synced: it survives a crash of the process, and no reply waits for the disk.
type Ledger struct {
	path   string
	logger *slog.Logger

	mu   sync.Mutex
	sums map[tenantDay]map[string]Count
	// file is nil while it lacks some of the sums. Room is how much more may be appended to it.
	file      *os.File
	room      int
	rewritten time.Time
}

// Open reads a ledger's file, if there is one. It writes nothing, so it works on a full disk.
func Open(path string, logger *slog.Logger) (*Ledger, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l := &Ledger{path: path, logger: logger, sums: map[tenantDay]map[string]Count{}}
	damaged := 0
	for text := range bytes.Lines(text) {
		var read line
		if json.Unmarshal(text, &read) == nil {
			l.sum(&read)
		} else {
			damaged++
		}
	}
	if damaged > 0 {
		logger.Warn("passed over damaged lines of usage", "file", path, "lines", damaged)
	}
	return l, nil
}

func dayOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// Add counts a call. If the file cannot be written, the count is kept until it can.
func (l *Ledger) Add(row Row, now time.Time) {
	row.Model = strings.Clone(transcript.Clip(row.Model, wire.MaxModelBytes)) // it may be part of a large request
	added := line{dayOf(now), row}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sum(&added)
	if l.file != nil {
		n, err := l.file.Write(added.encode())
		l.room -= n
		if err == nil && l.room > 0 {
			return
		}
		_ = l.file.Close() // all of it is written again
		l.file = nil
	} else if now.Sub(l.rewritten).Abs() < mendEvery {
		return
	}
	if err := l.rewrite(now); err != nil {
		l.logger.Warn("could not write the usage, which is kept in memory", "error", err)
	}
}

// sum changes the line's model to the one that it is counted under.
func (l *Ledger) sum(added *line) {
	key := tenantDay{added.Tenant, added.Day}
	if l.sums[key] == nil {
		l.sums[key] = map[string]Count{}
	}
	models := l.sums[key]
	if _, known := models[added.Model]; !known && len(models) >= maxModels {
		added.Model = Other
	}
	models[added.Model] = models[added.Model].Plus(added.Count)
}

func (l line) encode() []byte {
	text, _ := json.Marshal(l) // it holds nothing that can fail
	return append(text, '\n')
}

// rewrite replaces the file with one line for each sum, and drops the days that are too old.
func (l *Ledger) rewrite(now time.Time) error {
	l.rewritten = now
	oldest := dayOf(now.AddDate(0, 0, -keptDays))
	var text, others []byte
	for key, models := range l.sums {
		if key.day < oldest {
			delete(l.sums, key)
			continue
		}
		for model, count := range models {
			encoded := line{key.day, Row{key.tenant, model, count}}.encode()
			if model == Other { // last, or on reading it would take a model's place
				others = append(others, encoded...)
			} else {
				text = append(text, encoded...)
			}
		}
	}
	err := replaceFile(l.path, append(text, others...))
	if err == nil {
		l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, 0)
		l.room = len(text) + minGrowthBytes
	}
	return err
}

func replaceFile(path string, text []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Close writes what the file lacks, and closes it.
func (l *Ledger) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rewritten.IsZero() { // no call has been added
		return nil
	}
	if l.file == nil {
		if err := l.rewrite(time.Now()); err != nil {
			return err
		}
	}
	return errors.Join(l.file.Sync(), l.file.Close())
}

// Query picks usage. Its days are in UTC, are written as 2006-01-02, and are both included.
type Query struct {
	// Tenant is nil for all of them.
	Tenant *string `json:"tenant"`
	Since  string  `json:"since"`
	// Until is empty for today.
	Until string `json:"until"`
}

// Rows returns the usage that a query picks, as [Sum] does.
func (l *Ledger) Rows(q Query) []Row {
	l.mu.Lock()
	var rows []Row
	for key, models := range l.sums {
		if q.Tenant != nil && *q.Tenant != key.tenant || key.day < q.Since || q.Until != "" && key.day > q.Until {
			continue
		}
		for model, count := range models {
			rows = append(rows, Row{key.tenant, model, count})
		}
	}
	l.mu.Unlock()
	return Sum(rows)
}

// TokensToday returns a tenant's input and output on the day of that time.
func (l *Ledger) TokensToday(tenant string, now time.Time) (tokens int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, count := range l.sums[tenantDay{tenant, dayOf(now)}] {
		tokens += count.Input + count.Output
	}
	return tokens
}

// Sum returns one row for each tenant and model, in their order. It sorts rows.
func Sum(rows []Row) []Row {
	order := func(a, b Row) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Model, b.Model)) }
	slices.SortFunc(rows, order)
	sums := []Row{}
	for _, row := range rows {
		if last := len(sums) - 1; last >= 0 && order(sums[last], row) == 0 {
			sums[last].Count = sums[last].Plus(row.Count)
		} else {
			sums = append(sums, row)
		}
	}
	return sums
}
