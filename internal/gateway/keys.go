package gateway

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/internal/turn"
)

type pathKey struct{}

// liftPathKey moves a session key from the path into the context. The router
// would take the keys ".", ".." and "/" for parts of the path.
func liftPathKey(r *http.Request) *http.Request {
	for _, prefix := range [...]string{"/api/v1/sessions/", "/s/"} {
		rest, found := strings.CutPrefix(r.URL.EscapedPath(), prefix)
		if !found {
			continue
		}
		segment, _, _ := strings.Cut(rest, "/")
		key, _ := url.PathUnescape(segment) // the server has parsed the path once
		tail, _ := url.PathUnescape(rest[len(segment):])
		r = r.WithContext(context.WithValue(r.Context(), pathKey{}, key))
		r.URL = &url.URL{Path: prefix + "-" + tail, RawQuery: r.URL.RawQuery}
		break
	}
	return r
}

// inSession gives h the session that the path names.
func (g *Gateway) inSession(h func(http.ResponseWriter, *http.Request, turn.Name) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		key, _ := r.Context().Value(pathKey{}).(string)
		if err := g.checkKey("session key", "key", key); err != nil {
			return err
		}
		name := turn.Name{Tenant: callerOf(r).tenant, Key: key}
		leave, err := g.holdSession(r, name.Subject())
		if err != nil {
			return err
		}
		defer leave()
		return h(w, g.meterReads(r), name)
	}
}

// chatSession returns the session that a chat request names, if it names one.
func (g *Gateway) chatSession(r *http.Request) (name turn.Name, named bool, err error) {
	keys := slices.Concat(r.Header.Values("X-Session-Key"), r.Header.Values("X-OpenClaw-Session-Key"))
	if key, inPath := r.Context().Value(pathKey{}).(string); inPath {
		keys = append(keys, key)
	}
	switch keys = slices.Compact(keys); len(keys) {
	case 0:
		return name, false, nil
	case 1:
		return turn.Name{Tenant: callerOf(r).tenant, Key: keys[0]}, true, g.checkKey("session key", "X-Session-Key", keys[0])
	}
	return name, false, invalid("X-Session-Key", "the request's headers and path name different sessions: give one key")
}

// checkKey accepts any text, since a key is hashed before it goes near a subject.
func (g *Gateway) checkKey(what, param, key string) error {
	switch {
	case key == "":
		return invalid(param, "the %s (%s) is missing or empty", what, param)
	case len(key) > g.limits.Load().KeyBytes:
		return invalid(param, "the %s has %d bytes, and the limit is %d (max-key-bytes)", what, len(key), g.limits.Load().KeyBytes)
	case !utf8.ValidString(key):
		return invalid(param, "the %s is not valid UTF-8", what)
	}
	return nil
}
