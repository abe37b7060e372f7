package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABadCollectorURLIsRefusedAndNotQuoted(t *testing.T) {
	for endpoint, want := range map[string]string{
		"127.0.0.1:4318":                "an http:// or https:// URL",
		"grpc://127.0.0.1:4317":         "an http:// or https:// URL",
		"http://":                       "an http:// or https:// URL",
		"http://me:secret@127.0.0.1":    "OTEL_EXPORTER_OTLP_HEADERS",
		"https://127.0.0.1/?key=secret": "OTEL_EXPORTER_OTLP_HEADERS",
	} {
		_, err := load(t, "", nil, "--otlp-endpoint", endpoint)
		require.ErrorContains(t, err, want, endpoint)
		assert.NotContains(t, err.Error(), "secret")
	}
}
