package node

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/turnpipe/turnpipe/internal/archive"
)

func diskOf(dir string) archive.Disk {
	return archive.Disk{Folder: dir, Streams: filepath.Join(dir, "jetstream", logAccount, "streams"), Reports: filepath.Join(dir, "damaged")}
}

// mend must run before the embedded NATS opens the log.
func mend(cfg Config, logger *slog.Logger) error {
	switch err := diskOf(cfg.Data).Mend(cfg.Cluster.embedded(), logger); {
	case !errors.Is(err, archive.ErrUnmendable):
		return err
	case cfg.Cluster.embedded():
		return fmt.Errorf("%w: while the other nodes are up, move %s aside and start this one again, and it copies the log from them", err, cfg.Data)
	default:
		return fmt.Errorf("%w: %s", err, lossRemedy(cfg.Data))
	}
}

func lossRemedy(dir string) string {
	return "restore a backup into a new data folder, or accept the loss with `pipeline salvage " + dir + "`"
}

// Salvage gives up whatever is unreadable in a stopped node's data folder, so that the node
// can start. It returns how many places were damaged.
func Salvage(dir string, logger *slog.Logger) (int, error) {
	disk := diskOf(dir)
	if _, err := os.Stat(disk.Streams); err != nil {
		return 0, fmt.Errorf("%s is not a data folder that holds a log: %w", dir, err)
	}
	f, err := lockFolder(dir)
	if err != nil {
		return 0, err
	}
	n, err := disk.Salvage(logger)
	entries, listErr := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == markSuffix {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return n, errors.Join(err, listErr, f.lock.Unlock())
}
