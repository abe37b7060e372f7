package backend

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// headers are those that the operator has given a backend, under their canonical names.
type headers http.Header

var (
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	// transportHeaders describe one request's bytes, so no fixed value is right for them.
	transportHeaders = []string{"Accept-Encoding", "Connection", "Content-", "Expect", "Host", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}
	// featureHeaders list features, of which a request gets both the client's and the operator's.
	featureHeaders = []string{"Anthropic-Beta", "Openai-Beta"}
)

// CheckHeaders refuses those that cannot be sent. Its error quotes no value.
func CheckHeaders(given http.Header) error {
	for name, values := range given {
		switch value := strings.Join(values, ""); {
		case !headerName.MatchString(name):
			return errors.New("a header's name is empty, or has a space or another character that HTTP does not allow")
		case isAmong(http.CanonicalHeaderKey(name), transportHeaders):
			return fmt.Errorf("the gateway sets the header %s itself", name)
		case value == "" || strings.ContainsFunc(value, unicode.IsControl):
			return fmt.Errorf("the header %s is empty, or has a line break or another control character", name)
		}
	}
	return nil
}

func newHeaders(given http.Header) (headers, error) {
	canonical := http.Header{}
	for name, values := range given {
		for _, value := range values {
			canonical.Add(name, value)
		}
	}
	return headers(canonical), CheckHeaders(given)
}

// addTo replaces a request's headers of the same names, but adds to its lists of features.
func (h headers) addTo(request http.Header) {
	for name, values := range h {
		if slices.Contains(featureHeaders, name) {
			values = []string{joinLists(slices.Concat(request[name], values))}
		}
		request[name] = values
	}
}

// joinLists makes one list with commas out of several, with no item twice.
func joinLists(lists []string) string {
	var items []string
	seen := map[string]bool{"": true}
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); !seen[item] {
			seen[item] = true
			items = append(items, item)
		}
	}
	return strings.Join(items, ",")
}

func (h headers) hasCredentials() bool {
	for name := range h {
		if credentialName.MatchString(name) {
			return true
		}
	}
	return false
}

// secretValues returns what errors must not show. Any header may hold a secret, but for those that
// choose a version of the API. A short value is taken for one only if its header's name says so.
func (h headers) secretValues() (secret []string) {
	for name, values := range h {
		for _, value := range values {
			withoutScheme := value[strings.LastIndexByte(value, ' ')+1:]
			for _, text := range []string{value, withoutScheme} {
				if credentialName.MatchString(name) || len(text) >= minSecretBytes && !isAmong(name, protocolHeaders) {
					secret = append(secret, text)
				}
			}
		}
	}
	return secret
}
