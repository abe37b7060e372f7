package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/turnpipe/turnpipe/engine"
)

// ledger holds no lock of its own. Each change is one transaction, which checks that
// what it was based on still stands.
type ledger struct{ db *bolt.DB }

func open(path string) (*ledger, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = errors.New("another process has it open")
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return &ledger{db}, nil
}

func (*ledger) Info() engine.Info {
	return engine.Info{
		ID: "ledger", Name: "Ledger", OwnsCompaction: true,
		TranscriptSemantics: engine.DurableTurns(),
		TurnMaintenanceMode: engine.Background,
		AcceptedHostParams:  []engine.HostParam{engine.ParamRuntimeContext},
		HostRequirements: map[engine.Operation]engine.HostRequirement{
			engine.OperationAgentRun: {RequiredCapabilities: []engine.Capability{engine.CanAssemble, engine.CanComplete}},
		},
	}
}

func (l *ledger) Bootstrap(ctx context.Context, p engine.BootstrapParams) (engine.BootstrapResult, error) {
	read, err := l.catchUp(ctx, p.Call)
	return engine.BootstrapResult{Bootstrapped: err == nil, ImportedMessages: read}, err
}

// Ingest stores nothing: the same entries come with the commit, which is atomic.
func (*ledger) Ingest(context.Context, engine.IngestParams) (engine.IngestResult, error) {
	return engine.IngestResult{}, nil
}

// IngestBatch makes that one call a turn.
func (*ledger) IngestBatch(context.Context, engine.IngestBatchParams) (engine.IngestBatchResult, error) {
	return engine.IngestBatchResult{}, nil
}

// CommitTurn stores the key and the turn in one transaction. A turn that does not
// follow the last stored entry is on a new branch or after a gap, and is left to the cursor.
func (l *ledger) CommitTurn(_ context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	result := engine.CommitTurnResult{Status: engine.Duplicate}
	err := l.update(p.SessionID, func(b book) error {
		if b.commits.Get([]byte(p.AdvancementKey)) != nil {
			return nil
		}
		result.Status = engine.Committed
		if err := b.commits.Put([]byte(p.AdvancementKey), []byte{1}); err != nil {
			return err
		}
		length := b.length()
		if last, err := b.entry(length - 1); err != nil || last.ID != p.Admission.ParentID {
			return err
		}
		return b.write(length, p.Messages)
	})
	return result, err
}

func (l *ledger) OnSessionDeleted(_ context.Context, p engine.SessionDeletedParams) error {
	err := l.db.Update(func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte(p.SessionID)) })
	if errors.Is(err, bolterrors.ErrBucketNotFound) {
		return nil
	}
	return err
}

func (l *ledger) Dispose(context.Context) error { return l.db.Close() }
