//go:build !linux

package launch

import (
	"errors"
	"os"
)

func memoryFile([]byte) (file *os.File, path string, err error) {
	return nil, "", errors.ErrUnsupported
}
