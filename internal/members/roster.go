package members

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const rosterFile = "cluster.json"

// roster is what JetStream forgets about members: the names of those that are down, and
// which have been removed. It lets a removed node back in after five minutes.
//
// Both lists only grow, so nodes agree by merging what they hear, and need no quorum for it.
type roster struct {
	Names []string `json:"names"`
	// Removed has peer ids, since a node can be removed whose name is not known.
	Removed []string `json:"removed,omitempty"`
}

func (r roster) merge(other roster) roster {
	union := func(a, b []string) []string {
		return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
	}
	return roster{union(r.Names, other.Names), union(r.Removed, other.Removed)}
}

func (r roster) size() int { return len(r.Names) + len(r.Removed) }

func (r roster) isRemoved(id string) bool { return slices.Contains(r.Removed, id) }

// nameOf returns the id itself if no name has it.
func (r roster) nameOf(id string) string {
	for _, name := range r.Names {
		if peerID(name) == id {
			return name
		}
	}
	return id
}

// peerID is the id by which JetStream knows a server of that name. It does not export this.
func peerID(name string) string {
	const digits, length = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", 8
	hash := sha256.Sum256([]byte(name))
	id := hash[:length]
	for i, b := range id {
		id[i] = digits[int(b)%len(digits)]
	}
	return string(id)
}

// savedRoster is the roster in a data folder, with the name of the node that the folder belongs to.
type savedRoster struct {
	Node string `json:"node"`
	roster
}

// CheckFolder refuses a data folder that is another node's, or a removed node's.
func CheckFolder(dir, name string) error {
	saved, err := loadRoster(dir)
	switch {
	case err != nil || saved.Node == "":
		return err
	case saved.isRemoved(peerID(saved.Node)):
		return removedError(saved.Node, dir)
	case saved.Node != name:
		return fmt.Errorf("the data folder %s belongs to the node %s: start it with --name %[2]s, or give %s an empty folder", dir, saved.Node, name)
	}
	return nil
}

func removedError(name, dir string) error {
	return fmt.Errorf("the node %s %w, and its name cannot be used again: delete its data folder %s, and to add this machine, start it with a new --name", name, ErrRemoved, dir)
}

func loadRoster(dir string) (saved savedRoster, _ error) {
	path := filepath.Join(dir, rosterFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil {
		return saved, fmt.Errorf("%s cannot be read (%w): delete it, and the other nodes supply it again", path, err)
	}
	return saved, nil
}

func (s savedRoster) save(dir string) error {
	path := filepath.Join(dir, rosterFile)
	file, err := os.OpenFile(path+".tmp", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(s), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
