package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock    = regexp.MustCompile("(?s)```.*?```")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
	// pathInText is how comments, messages and help name a page or a package's documentation.
	pathInText = regexp.MustCompile(`\b(docs/[\w/-]+\.(?:md|yaml|json))\b|go doc \./([\w/]+)`)
)

var checkout = os.DirFS("../..")

// filesUnder returns the text of the files in a folder of the checkout whose names match.
func filesUnder(t *testing.T, folder, pattern string) map[string]string {
	files, wanted := map[string]string{}, regexp.MustCompile(pattern)
	require.NoError(t, fs.WalkDir(checkout, folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != folder && (entry.Name() == "node_modules" || entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !entry.Type().IsRegular() || !wanted.MatchString(name):
			return nil
		}
		text, err := fs.ReadFile(checkout, name)
		files[name] = string(text)
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheManualsLinksResolveAndTheReadmeListsEveryPage(t *testing.T) {
	t.Parallel()
	pages := filesUnder(t, ".", `^(README|CHANGELOG|docs/.*)\.md$`)
	for name, page := range pages {
		if name != "README.md" {
			assert.Contains(t, pages["README.md"], "]("+name+")", "the README's index lacks a page")
		}
		for _, match := range markdownLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			_, err := fs.Stat(checkout, target)
			if assert.NoError(t, err, "%s links to %s", name, match[1]) && hasAnchor {
				assert.Contains(t, anchorsOf(pages[target]), anchor, "%s links to %s", name, match[1])
			}
		}
	}
}

func TestPagesAndPackagesThatAreNamedInTextExist(t *testing.T) {
	t.Parallel()
	for name, text := range filesUnder(t, ".", `\.(go|ts|py)$|^(docs|scripts)/`) {
		for _, match := range pathInText.FindAllStringSubmatch(text, -1) {
			_, err := fs.Stat(checkout, match[1]+match[2])
			assert.NoError(t, err, "%s names %s", name, match[0])
		}
	}
}
