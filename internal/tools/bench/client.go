package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"time"
)

// token is that of the gateways which are measured, so that they admit the benchmark on any system.
var token = rand.Text()

var client = &http.Client{
	Transport: &http.Transport{MaxIdleConnsPerHost: openStreams, DisableCompression: true},
	Timeout:   5 * time.Minute,
}

// talker is one session's client.
type talker interface {
	// turn times a request, and fails if it did less than it should.
	turn(context.Context) (time.Duration, error)
}

// takeTurns takes that many, one straight after another.
func takeTurns(ctx context.Context, t talker, n int) (times []time.Duration, _ error) {
	for range n {
		took, err := t.turn(ctx)
		if err != nil {
			return nil, err
		}
		times = append(times, took)
	}
	return times, nil
}

// exchange times a request and the whole of its reply. If opened is set, it is called at the reply's first byte.
func exchange(req *http.Request, opened func()) (_ http.Header, reply []byte, took time.Duration, _ error) {
	began := time.Now()
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, 0, err
	}
	defer resp.Body.Close()
	if opened != nil && resp.StatusCode == http.StatusOK {
		opened()
	}
	reply, err = io.ReadAll(resp.Body)
	took = time.Since(began)
	switch degraded := resp.Header.Get("X-Context-Degraded"); {
	case resp.StatusCode != http.StatusOK:
		err = fmt.Errorf("a turn gave %s: %s", resp.Status, reply)
	case degraded != "":
		err = fmt.Errorf("legacy stood in for the engine: %s", degraded)
	}
	return resp.Header, reply, took, err
}
