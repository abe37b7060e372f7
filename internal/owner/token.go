package owner

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// TokensFolder is in the data folder, and has a file for each [Listener].
const TokensFolder = "tokens"

// Listener names one of a gateway's listeners.
type Listener string

// The listeners that the owner has a token for.
const (
	HTTP Listener = "http"
	Bus  Listener = "bus"
)

// Path returns the file of the listener's token.
func (l Listener) Path(data string) string {
	return filepath.Join(data, TokensFolder, string(l)+".json")
}

// Token opens one listener, and only until that closes. So it is safe to send over a connection
// to Address that is made after the token was read: whoever else has the port by then gets a
// token that opens nothing. The TypeScript SDK and the OpenClaw bridge read its file too.
type Token struct {
	Secret  string         `json:"token"`
	Address netip.AddrPort `json:"address"`
	Process int            `json:"pid"`
	// Needed says that the system does not name users, so the owner cannot do without the token.
	Needed bool `json:"needed"`
}

// NewToken returns a token for a listener of this process.
func NewToken(listener net.Addr) *Token {
	return &Token{Secret: rand.Text(), Address: addressOf(listener), Process: os.Getpid(), Needed: !namesUsers()}
}

// Matches takes as long whatever is offered. A nil token matches nothing.
func (t *Token) Matches(offered string) bool {
	return t != nil && subtle.ConstantTimeCompare([]byte(t.Secret), []byte(offered)) == 1
}

// Write makes a new file, since an old one would keep its mode.
func (t *Token) Write(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	text, _ := json.Marshal(t) // it holds nothing that can fail
	return os.WriteFile(path, append(text, '\n'), 0o600)
}

// Find returns the token of the gateway that has a data folder, if that gateway is running and
// listens at this host and port. Otherwise it returns nil. The host may be localhost, which has
// several addresses, so the caller dials the token's own. An empty data is PIPELINE_DATA, or the default.
func Find(data string, listener Listener, hostPort string) *Token {
	data, err := DataFolder(cmp.Or(data, strings.TrimSpace(os.Getenv("PIPELINE_DATA"))), os.Getenv)
	if err != nil {
		return nil
	}
	var t Token
	text, _ := os.ReadFile(listener.Path(data)) // no file is no token
	if json.Unmarshal(text, &t) != nil || !isRunning(t.Process) {
		return nil
	}
	if hostPort != t.Address.String() && hostPort != "localhost:"+strconv.Itoa(int(t.Address.Port())) {
		return nil
	}
	return &t
}

// isRunning is false for a gateway that was killed, and left its files behind.
func isRunning(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // it only closes a handle
	// Windows has no signals, and finds only a process that exists.
	return runtime.GOOS == "windows" || process.Signal(syscall.Signal(0)) == nil
}

// DataFolder returns the folder that a value of the setting data stands for.
func DataFolder(given string, getenv func(string) string) (string, error) {
	inHome, fromHome := strings.CutPrefix(given, "~/")
	switch state := cmp.Or(getenv("XDG_STATE_HOME"), getenv("LOCALAPPDATA")); {
	case given != "" && !fromHome:
		return given, nil
	case given == "" && state != "":
		return filepath.Join(state, "turnpipe"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no home folder to keep state in (%w): set --data", err)
	}
	return filepath.Join(home, cmp.Or(inHome, ".local/state/turnpipe")), nil
}
