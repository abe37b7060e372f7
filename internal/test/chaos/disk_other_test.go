//go:build unix && !linux

package chaos

import (
	"errors"
	"testing"
)

func enterMountNamespace() {}

func mountDisk(*testing.T) (string, error) { return "", errors.New("they take Linux") }

func fill(*testing.T, string) (stop, free func()) { panic("there is no disk to fill") }
