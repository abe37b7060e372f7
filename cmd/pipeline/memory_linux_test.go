package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var peakLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakBytes returns the most memory that the process has had, or 0 once it has ended.
func (p *process) peakBytes() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kilobytes, _ := strconv.Atoi(string(match[1]))
	return kilobytes << 10
}

func TestAFloodOfCostlyRequestsStaysWithinItsMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes most of a gigabyte")
	}
	t.Parallel()
	const capBytes, capTime = 1_500_000_000, 3 * time.Minute
	const exchange = `{"role":"user","content":"Q"},{"role":"assistant","content":"A"},`
	inParts := func(text string) string {
		part := `{"type":"text","text":"` + text + `"}`
		return `{"role":"user","content":[` + strings.Repeat(part+",", 31<<20/(len(part)+1)) + part + `]}`
	}
	for _, tc := range []struct {
		name, messages string
		requests       int
		statuses       []int
	}{
		{"short messages", strings.Repeat(exchange, 49_999) + `{"role":"user","content":"Q"}`, 16, []int{http.StatusOK, http.StatusServiceUnavailable}},
		// The one that is admitted is too long for the model.
		{"as many parts as are taken", inParts(strings.Repeat("word ", 8)), 3, []int{http.StatusBadRequest, http.StatusServiceUnavailable}},
		{"the smallest parts", inParts("a"), 3, []int{http.StatusRequestEntityTooLarge}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p, deadline := startServe(t, "--engine-timeout", capTime.String()), time.Now().Add(capTime)
			body, statuses := `{"model":"m","messages":[`+tc.messages+`]}`, make([]int, tc.requests)
			var flood sync.WaitGroup
			for i := range statuses {
				flood.Go(func() { statuses[i] = p.Do(http.MethodPost, fmt.Sprintf("/s/%d/v1/chat/completions", i), body).Status })
			}
			ended := make(chan struct{})
			go func() {
				flood.Wait()
				close(ended)
			}()
			for isOver := false; !isOver; {
				select {
				case <-ended:
					isOver = true
				case <-time.After(50 * time.Millisecond):
				}
				if peak := p.peakBytes(); peak > capBytes || time.Now().After(deadline) {
					p.stop(syscall.SIGKILL)
					require.FailNow(t, "the gateway passed a cap", "%d bytes, with %v left", peak, time.Until(deadline))
				}
			}
			t.Logf("peak: %d MB", p.peakBytes()/1e6)
			slices.Sort(statuses)
			assert.Equal(t, tc.statuses, slices.Compact(statuses))
			p.Session("after").Say("hi")
		})
	}
}
