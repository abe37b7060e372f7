package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
)

const maxPages = 100_000

// bookmark is how far the host's transcript has been read. Entries past it came with
// commits, and stand only until the cursor says otherwise.
type bookmark struct {
	Cursor   string `json:"cursor"`
	Position int    `json:"position"`
}

var bookmarkName = []byte("bookmark")

func (b book) bookmark() (mark bookmark, err error) {
	if text := b.root.Get(bookmarkName); text != nil {
		err = json.Unmarshal(text, &mark)
	}
	return mark, err
}

// catchUp makes the book the same as the host's transcript, and returns how many
// entries it read. No call announces a reset or a branch: only the cursor tells.
//
// Each page is stored with its cursor, so a call that is cut short loses nothing.
func (l *ledger) catchUp(ctx context.Context, call engine.Call) (read int, err error) {
	for range maxPages {
		var mark bookmark
		var length int
		err := l.db.View(ifStored(call.SessionID, func(b book) (err error) {
			length = b.length()
			mark, err = b.bookmark()
			return err
		}))
		if err != nil {
			return read, err
		}
		page, err := call.Runtime.ReadTranscript(ctx, engine.ReadRequest{Cursor: mark.Cursor})
		if err != nil {
			return read, err
		}
		if len(page.Entries) == 0 && !page.Reset && !page.More && length == mark.Position {
			return read, nil // nothing is new, which is not worth a synced write
		}
		overtaken := false
		err = l.update(call.SessionID, func(b book) error {
			current, err := b.bookmark()
			if overtaken = current != mark; err != nil || overtaken { // by another delivery of this call
				return err
			}
			read += len(page.Entries)
			return b.follow(mark, page)
		})
		if err != nil || !page.More && !overtaken {
			return read, err
		}
	}
	return read, fmt.Errorf("the transcript has more than %d pages", maxPages)
}

// follow stores the page that came after mark.
func (b book) follow(mark bookmark, page engine.Page) error {
	if page.Reset {
		mark.Position = 0
	}
	if err := b.write(mark.Position, page.Entries); err != nil {
		return err
	}
	mark = bookmark{Cursor: page.Cursor, Position: mark.Position + len(page.Entries)}
	if !page.More {
		if err := b.truncate(mark.Position); err != nil {
			return err
		}
	}
	text, err := json.Marshal(mark)
	if err != nil {
		return err
	}
	return b.root.Put(bookmarkName, text)
}
