package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestVerbs(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	ok := func(stdin string, args ...string) string {
		t.Helper()
		stdout, stderr, code := run(t, stdin, append(args, "--server", p.URL)...)
		require.Zero(t, code, stderr)
		return stdout
	}
	const key = "../a b\x1b[31m"
	long := strings.Repeat("Order ABC-123 is late. ", 200)

	replies := ok(long+"\r\n\r\n"+long+"\nthird\n/quit\nunread\n", "chat", "--session", key)
	assert.Regexp(t, `^.*sent 1 message.*\n.*sent 3 messages.*\n.*sent 5 messages.*"third".*\n$`, replies)
	assert.Equal(t, "chat.completion", gjson.Get(ok("", "chat", "--json", "two", "words"), "object").Str)
	assert.Equal(t, "two words", p.Session("default").Texts()[0])
	assert.False(t, p.Session("default").Events("step.admitted")[0].Get("data.arrival").Exists(), "chat says that its messages are new")

	assert.Regexp(t, `^KEY .*\n\.\./a b\\x1b\[31m +idle +6 +3 +0 .*\ndefault .* two words\n$`, ok("", "sessions", "list"))
	assert.Equal(t, key, gjson.Get(ok("", "sessions", "list", "--json"), "data.0.key").Str)

	entry := gjson.Get(ok("", "sessions", "show", key, "--json"), "transcript.1.id").Str
	assert.Contains(t, ok("", "sessions", "pin", key, entry), "Pinned")
	assert.Regexp(t, `from \d+ to \d+ tokens`, ok("", "sessions", "compact", key, "the", "order"))
	assert.Regexp(t, `(?s)compactions +1\n.*`+entry+` \(pinned\).*summary of all above.*third`, ok("", "sessions", "show", key))
	assert.NotContains(t, ok("", "sessions", "show", key, "--last", "1"), entry)

	ok("", "sessions", "reset", key)
	assert.Empty(t, p.Session(key).Messages())
	ok("", "sessions", "delete", key)
	_, stderr, code := run(t, "", "sessions", "show", key, "--server", p.URL)
	assert.Contains(t, stderr, "no session has the key")
	assert.Equal(t, 1, code)
}

func TestMisuseIsExplained(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"sessions show":               "usage: pipeline sessions show KEY",
		"sessions lsit":               `unknown command "lsit"`,
		"sessions list --server=a:b:": "is not a URL",
	} {
		_, stderr, code := run(t, "", strings.Fields(args)...)
		assert.Contains(t, stderr, want)
		assert.Equal(t, 1, code, args)
	}
}

func TestVersionNamesTheFormats(t *testing.T) {
	t.Parallel()
	stdout, _, _ := run(t, "", "version", "--json")
	assert.EqualValues(t, 2, gjson.Get(stdout, "logFormat").Int())
}

func TestTheShellCompletesKeysAndIDs(t *testing.T) {
	t.Parallel()
	p := startServe(t)
	for _, key := range []string{"alpha", "a$(reboot)", "beta"} {
		p.Session(key).Say("hi")
	}
	for args, want := range map[string]string{"sessions show a": "alpha\n:4\n", "tail b": "beta\n:4\n", "engines select le": "legacy\n:4\n"} {
		words := strings.Fields(args)
		stdout, _, _ := run(t, "", slices.Concat([]string{"__complete"}, words[:len(words)-1], []string{"--server", p.URL}, words[len(words)-1:])...)
		assert.Equal(t, want, stdout, args)
	}
}
