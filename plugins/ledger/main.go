// Ledger is an example engine that owns compaction. It keeps its own copy of each
// transcript in a bbolt file, and between turns rolls the older entries into notes.
//
//	go run ./plugins/ledger --data ledger.db
//
// One process holds the file, so it runs as one worker. The file can be thrown away:
// the entries come back through the cursor, and the notes are written again.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/turnpipe/turnpipe/enginebus"
)

func main() {
	path := flag.String("data", "ledger.db", "the `file` that holds the entries and the notes")
	flag.Parse()
	l, err := open(*path)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the running calls
	if err := enginebus.Serve(ctx, l, enginebus.Config{}); err != nil {
		log.Fatal(err)
	}
}
