package gateway

import (
	"net/http"
	"slices"
	"strconv"
)

// A page ends at its limit, or once it has passed maxPageBytes.
const (
	defaultPageLimit = 500
	maxPageLimit     = 5000
	maxPageBytes     = 4 << 20
)

// Page is a stretch of a list, oldest first. Next is the cursor of the page after
// it, or empty at the end.
type Page[T any] struct {
	Data []T    `json:"data"`
	Next string `json:"next"`
}

func newPage[T any]() Page[T] { return Page[T]{Data: []T{}} }

func readPaging(r *http.Request) (cursor string, limit int, err error) {
	query := r.URL.Query()
	if limit = defaultPageLimit; query.Get("limit") != "" {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 {
			return "", 0, invalid("limit", "limit must be a whole number from 1 up")
		}
	}
	return query.Get("cursor"), min(limit, maxPageLimit), nil
}

// pageOf returns up to limit items after the one whose id is the cursor.
func pageOf[T any](items []T, idOf func(T) string, cursor string, limit int) (page []T, next string, err error) {
	start := 1 + slices.IndexFunc(items, func(item T) bool { return idOf(item) == cursor })
	if start == 0 && cursor != "" {
		return nil, "", badCursor()
	}
	if page = items[start:]; len(page) > limit {
		return page[:limit], idOf(page[limit-1]), nil
	}
	return page, "", nil
}

func badCursor() error {
	return invalid("cursor", `cursor must be the "next" of an earlier page of this list`)
}

// wantsOpenAI reads the format parameter.
func wantsOpenAI(r *http.Request) (bool, error) {
	format := r.URL.Query().Get("format")
	if format != "" && format != "openai" {
		return false, invalid("format", "format must be openai, or be left out, not %q", format)
	}
	return format == "openai", nil
}
