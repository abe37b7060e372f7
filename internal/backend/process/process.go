// Package process keeps the programs that a gateway runs apart from it: from its
// secrets, and in process groups that can be ended whole.
package process

import (
	"os"
	"slices"
	"strings"
)

// Environ returns the environment without the gateway's own variables, which hold its
// tokens and keys.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), "PIPELINE_") })
}
