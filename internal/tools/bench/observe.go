package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

// ask returns the body of a request that succeeds.
func (c *child) ask(ctx context.Context, method, path, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s gave %s: %s", method, path, resp.Status, answer)
	}
	return answer, err
}

func get[T any](ctx context.Context, c *child, path string) (value T, err error) {
	answer, err := c.ask(ctx, http.MethodGet, path, "")
	if err == nil {
		err = json.Unmarshal(answer, &value)
	}
	return value, err
}

// Usage is what a gateway's process holds. A megabyte is a million bytes.
type Usage struct {
	ResidentMB float64 `json:"residentMB"`
	// PeakMB is the most that has been resident since the start. Only Linux tells.
	PeakMB float64 `json:"peakMB,omitzero"`
	// LiveHeapMB is what the last collection kept.
	LiveHeapMB float64 `json:"liveHeapMB"`
	Goroutines int     `json:"goroutines"`
}

func (c *child) usage(ctx context.Context) (Usage, error) {
	metrics, err := c.ask(ctx, http.MethodGet, "/metrics", "")
	gauge := func(name string) (value float64) {
		if match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(metrics); match != nil {
			value, _ = strconv.ParseFloat(string(match[1]), 64) // the format allows only numbers
		}
		return value
	}
	return Usage{gauge("process_resident_memory_bytes") / 1e6, c.peakBytes() / 1e6, gauge("go_gc_heap_live_bytes") / 1e6, int(gauge("go_goroutines"))}, err
}

func (c *child) peakBytes() float64 {
	if proc, err := procfs.NewProc(c.cmd.Process.Pid); err == nil {
		if status, err := proc.NewStatus(); err == nil {
			return float64(status.VmHWM)
		}
	}
	return 0
}

// used is the processor time of those processes so far.
func used(processes ...*child) (total time.Duration) {
	for _, c := range processes {
		total += processorTime(c.cmd.Process.Pid)
	}
	return total
}

// logBytes is the size of all its streams, with JetStream's own framing.
func (c *child) logBytes(ctx context.Context) (total uint64, err error) {
	status, err := get[gateway.Status](ctx, c, "/api/v1/admin/status")
	for _, stream := range status.Streams {
		total += stream.Bytes
	}
	return total, err
}
