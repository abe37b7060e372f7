package backend

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strings"
)

// Local servers are given keys such as "x". Below this length a key is hidden
// only where it stands as a word, or no message would stay readable.
const minSecretBytes = 8

// secrets hides the credentials that providers echo in their errors.
type secrets struct{ pattern *regexp.Regexp }

func newSecrets(values ...string) secrets {
	var spellings []string
	for _, value := range values {
		if value == "" {
			continue
		}
		value = strings.ToValidUTF8(value, "\uFFFD")
		quoted, _ := json.Marshal(value) // a string always marshals
		inJSON := string(quoted[1 : len(quoted)-1])
		for _, spelling := range []string{value, inJSON, strings.ReplaceAll(inJSON, "/", `\/`), url.QueryEscape(value)} {
			pattern := regexp.QuoteMeta(spelling)
			if len(value) < minSecretBytes && wordOnly.MatchString(value) {
				pattern = `\b` + pattern + `\b`
			}
			spellings = append(spellings, pattern)
		}
	}
	if len(spellings) == 0 {
		return secrets{}
	}
	return secrets{anyOf(spellings...)}
}

var wordOnly = regexp.MustCompile(`^\w+$`)

func (s secrets) redact(text string) string {
	if s.pattern == nil {
		return text
	}
	return s.pattern.ReplaceAllLiteralString(text, "[redacted]")
}
