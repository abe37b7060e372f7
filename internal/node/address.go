package node

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// addressFile, in the data folder, holds the URL of the gateway that has the folder.
const addressFile = "address"

// announce writes the node's URL for [Locate]. The file is there only while the node serves.
func (n *Node) announce() error {
	path := filepath.Join(n.cfg.Data, addressFile)
	n.onStop(func() error { return os.RemoveAll(path) })
	err := os.WriteFile(path, []byte(n.URL+"\n"), 0o600)
	if err != nil && n.folder.isFull() {
		n.logger.Warn("could not write the gateway's address", "error", err)
		return nil // it must serve, so that sessions can be deleted
	}
	return err
}

// Address returns the URL that a data folder's gateway has written there, which is empty
// while it starts or stops. One that was killed leaves its URL behind.
func Address(dir string) string {
	text, _ := os.ReadFile(filepath.Join(dir, addressFile)) // no file is no address
	if url, whole := strings.CutSuffix(string(text), "\n"); whole {
		return url
	}
	return ""
}

// Locate says whether a gateway has a data folder, and gives its [Address] if so.
func Locate(dir string) (url string, taken bool, err error) {
	lock := flock.New(filepath.Join(dir, "lock"))
	switch free, err := lock.TryLock(); {
	case err != nil:
		return "", false, err
	case free:
		return "", false, errors.Join(os.RemoveAll(filepath.Join(dir, addressFile)), lock.Unlock())
	}
	return Address(dir), true, nil
}
