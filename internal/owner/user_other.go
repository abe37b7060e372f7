//go:build !linux && !darwin

package owner

import "net/netip"

func userOfSocket(_, _ netip.AddrPort) (uid int, err error) { return 0, ErrUnknownUser }
