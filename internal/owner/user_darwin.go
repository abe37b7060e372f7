package owner

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// The system's list of TCP sockets is a run of records, each with its length and kind first, and
// padded to eight bytes. A socket's xinpcb_n, with its ends, comes before its xsocket_n, with its user.
const (
	recordHeaderBytes = 8
	kindSocket        = 0x01
	kindEnds          = 0x10

	destinationPortAt = 16
	sourcePortAt      = 18
	versionAt         = 44
	destinationAt     = 48
	sourceAt          = 64
	endsBytes         = 80
	versionIPv4       = 0x1

	userAt      = 64
	socketBytes = 68
)

func userOfSocket(source, destination netip.AddrPort) (uid int, err error) {
	list, err := unix.SysctlRaw("net.inet.tcp.pcblist_n")
	if err != nil {
		return 0, fmt.Errorf("ask the system which user is connecting: %w", err)
	}
	for found := false; len(list) >= recordHeaderBytes; {
		size, kind := int(binary.NativeEndian.Uint32(list)), binary.NativeEndian.Uint32(list[4:])
		if size < recordHeaderBytes || size > len(list) {
			break
		}
		switch record := list[:size]; {
		case kind == kindEnds && size >= endsBytes:
			found = endOf(record, sourceAt, sourcePortAt) == source && endOf(record, destinationAt, destinationPortAt) == destination
		case kind == kindSocket && size >= socketBytes && found:
			return int(binary.NativeEndian.Uint32(record[userAt:])), nil
		}
		list = list[min(len(list), (size+7)&^7):]
	}
	return 0, ErrUnknownUser
}

func endOf(record []byte, addressAt, portAt int) netip.AddrPort {
	address := record[addressAt : addressAt+16]
	if record[versionAt]&versionIPv4 != 0 {
		address = address[12:]
	}
	host, _ := netip.AddrFromSlice(address) // it has one of the two lengths
	return netip.AddrPortFrom(host, binary.BigEndian.Uint16(record[portAt:]))
}
