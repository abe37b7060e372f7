package archive

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/turnpipe/turnpipe/internal/compress"
	"github.com/turnpipe/turnpipe/store"
)

// Search lists the files under a folder that hold any of the texts, as it is or compressed. It goes by
// no index, so it also finds what a server has hidden or freed, and that server may be running.
func Search(folder string, texts ...string) (found []string, _ error) {
	holds := func(data []byte) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return compress.Holds(data, text) })
	}
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && entry.Name() == "msgs":
			var blocks []string
			blocks, err = searchBodies(filepath.Dir(path), holds)
			found = append(found, blocks...)
		case !entry.IsDir() && isFile(path):
			var data []byte
			if data, err = os.ReadFile(path); holds(data) {
				found = append(found, path)
			}
		}
		return unlessGone(err) // files come and go
	})
	slices.Sort(found)
	return slices.Compact(found), err
}

// isFile follows links, and is false for a pipe, whose reading might never end.
func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// searchBodies puts a stream's large bodies together, since only the first piece of one can be
// unpacked alone. It lists the block in which each that is found begins.
func searchBodies(stream string, holds func([]byte) bool) (found []string, _ error) {
	type body struct {
		block string
		data  []byte
	}
	bodies := map[string]*body{}
	finish := func(pieces string) {
		if b := bodies[pieces]; b != nil && holds(b.data) {
			found = append(found, b.block)
		}
		delete(bodies, pieces)
	}
	files, err := newSurvey(stream)
	if err != nil {
		return nil, err
	}
	for _, block := range files.blocks {
		content, err := os.ReadFile(block)
		if unlessGone(err) != nil {
			return nil, err
		}
		for r := range checkerOf(block).records(content) {
			if !r.intact {
				continue
			}
			subject := string(r.subject())
			header, data := r.message()
			effect := store.EffectOf(subject, header, data)
			if !effect.IsPiece {
				finish(effect.Pieces)
				continue
			}
			if bodies[subject] == nil {
				bodies[subject] = &body{block: block}
			}
			bodies[subject].data = append(bodies[subject].data, data...)
		}
	}
	for pieces := range bodies {
		finish(pieces)
	}
	return found, nil
}
