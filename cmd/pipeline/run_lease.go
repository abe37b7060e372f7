package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// gatewayWait covers one gateway's stop and the next one's start.
	gatewayWait = 2 * time.Minute
	// releaseWait bounds what a run adds after its command has ended.
	releaseWait = 3 * time.Second
	retryPause  = 100 * time.Millisecond
	// maxRetakes bounds the tries to open a run again. One inside another is refused until that one is back.
	maxRetakes = 10
)

var errNoAddress = errors.New("the gateway that has the data folder gives no address: stop it, or set --data")

// lease holds a run open on the gateway that has a data folder.
type lease struct {
	id      string
	request gateway.RunRequest
	client  *client
	folder  gatewayFolder

	opened gateway.RunOpened
	// lost is closed when the gateway ends the request that holds the run open. Drop ends it from this side.
	lost chan struct{}
	drop context.CancelFunc
}

func (l *lease) path() string { return adminPath + "runs/" + l.id }

// take opens the run, and starts a gateway for it if there is none.
func (l *lease) take(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, gatewayWait)
	defer cancel()
	for {
		address, err := l.folder.findOrStart(ctx)
		if err != nil {
			return err
		}
		err = errNoAddress
		if address != "" {
			l.client.server = address
			err = l.open(ctx)
		}
		if !isPassing(err) || work.Sleep(ctx, retryPause) != nil {
			return err
		}
	}
}

// isPassing is true of the errors of a gateway that is starting or stopping.
func isPassing(err error) bool {
	_, broken := errors.AsType[*net.OpError](err)
	refused, _ := errors.AsType[statusError](err)
	return broken || refused.status == http.StatusServiceUnavailable || errors.Is(err, errNoAddress) || errors.Is(err, io.EOF)
}

// open makes the request that holds the run. Ctx bounds only the wait for its first event.
func (l *lease) open(ctx context.Context) error {
	held, drop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, drop)()
	resp, err := l.client.send(held, http.MethodPut, l.path(), l.request) //nolint:bodyclose // the goroutine below closes it
	if err != nil {
		drop()
		return err
	}
	stream := bufio.NewReader(resp.Body)
	event, err := stream.ReadString('\n')
	if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &l.opened)
	}
	lost := make(chan struct{})
	go func() {
		defer close(lost)
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, stream) // however it ends, the run is no longer open
	}()
	if err != nil {
		drop()
		return fmt.Errorf("%s does not answer as a gateway does: %w", l.client.url(""), err)
	}
	l.lost, l.drop = lost, drop
	return nil
}

// keep opens the run again whenever its gateway comes back. The function that it returns closes the run.
func (l *lease) keep(stderr io.Writer) (release func() (_ gateway.RunClosed, known bool)) {
	interrupted := false
	stop := work.Start(func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-l.lost:
			}
			interrupted = true
			if err := l.retake(ctx, stderr); err != nil {
				if ctx.Err() == nil {
					say(stderr, "the run has lost its gateway, so start the command again: %v", err)
				}
				return
			}
		}
	})
	return func() (gateway.RunClosed, bool) {
		stop()
		closed, err := l.close()
		return closed, err == nil && !interrupted
	}
}

// retake needs the gateway at its old address, which the command has. It starts one in place of
// a temporary gateway, and waits for one that an operator runs.
func (l *lease) retake(ctx context.Context, stderr io.Writer) (err error) {
	l.drop()
	old, _ := url.Parse(l.client.server) // it has been reached
	folder, find := l.folder, gatewayFolder.findOrStart
	folder.flags = append(slices.Clone(folder.flags), "--listen="+old.Host)
	if !l.opened.Temporary {
		say(stderr, "the gateway at %s has stopped, and the command's requests fail until it is back", l.client.server)
		find = gatewayFolder.awaitAddress
	}
	maps.DeleteFunc(l.request.Settings, func(name, _ string) bool { return !node.IsRunSetting(name) })
	for refusals := 0; refusals < maxRetakes && work.Sleep(ctx, retryPause) == nil; {
		var address string
		switch address, err = find(folder, ctx); {
		case err == nil && address == "":
			continue
		case err == nil && address != l.client.server:
			return fmt.Errorf("the gateway has moved to %s", address)
		case err == nil:
			err = l.open(ctx)
		}
		if err == nil {
			return nil
		}
		if !isPassing(err) {
			refusals++
		}
	}
	return errors.Join(err, ctx.Err())
}

// close waits for a gateway that stops, so that the data folder is free when the run returns.
func (l *lease) close() (closed gateway.RunClosed, err error) {
	defer l.drop()
	select {
	case <-l.lost:
		return closed, errors.New("the run is not open")
	default:
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseWait)
	defer cancel()
	closed, err = call[gateway.RunClosed](ctx, l.client, http.MethodDelete, l.path(), nil)
	if closed.Stopping {
		l.folder.awaitStop(ctx)
	}
	return closed, err
}
