package owner

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// The structures are those of sock_diag(7). Ports and addresses are in network order.
type (
	socketID struct {
		SourcePort, DestinationPort [2]byte
		Source, Destination         [16]byte
		Interface                   uint32
		Cookie                      [2]uint32
	}
	diagRequest struct {
		Header                          unix.NlMsghdr
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		ID                              socketID
	}
	diagAnswer struct {
		Header                              unix.NlMsghdr
		Family, State, Timer, Retries       uint8
		ID                                  socketID
		Expires, Unread, Unsent, UID, Inode uint32
	}
)

const (
	loopbackInterface = 1
	anyValue          = ^uint32(0)
)

// userOfSocket asks the kernel for the one socket with these ends, which costs the same however many there are.
func userOfSocket(source, destination netip.AddrPort) (uid int, err error) {
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: anyValue}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if source.Addr().Is4() {
		request.Family = unix.AF_INET // which also finds an IPv6 socket with a mapped address
	}
	request.ID = socketID{Interface: loopbackInterface, Cookie: [2]uint32{anyValue, anyValue}}
	binary.BigEndian.PutUint16(request.ID.SourcePort[:], source.Port())
	binary.BigEndian.PutUint16(request.ID.DestinationPort[:], destination.Port())
	copy(request.ID.Source[:], source.Addr().AsSlice())
	copy(request.ID.Destination[:], destination.Addr().AsSlice())

	switch answer, err := askKernel(request); {
	case err != nil:
		return 0, fmt.Errorf("ask the system which user is connecting: %w", err)
	case answer.Header.Type != unix.SOCK_DIAG_BY_FAMILY, // there is no such socket
		answer.ID.DestinationPort != request.ID.DestinationPort, // a listener on its port was found in its place
		answer.Inode == 0, // it has been closed, and may be reported as root's
		int(answer.UID) == unmappedUser():
		return 0, ErrUnknownUser
	default:
		return int(answer.UID), nil
	}
}

func askKernel(request diagRequest) (answer diagAnswer, err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return answer, err
	}
	defer unix.Close(fd)
	message, _ := binary.Append(nil, binary.NativeEndian, request) // its size is fixed
	if err := unix.Sendto(fd, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return answer, err
	}
	// The kernel has answered by now. Attributes after the answer are cut off.
	message = make([]byte, binary.Size(answer))
	if _, _, err := unix.Recvfrom(fd, message, unix.MSG_DONTWAIT); err != nil {
		return answer, err
	}
	_, err = binary.Decode(message, binary.NativeEndian, &answer)
	return answer, err
}

// unmappedUser is the one id that all users outside this process's user namespace are reported
// under. It is -1 if the namespace has every user, and that id is then an ordinary one.
var unmappedUser = sync.OnceValue(func() int {
	const everyUser, usualID = "0 0 4294967295", 65534
	mapping, _ := os.ReadFile("/proc/self/uid_map") // without it, users may be missing
	if strings.Join(strings.Fields(string(mapping)), " ") == everyUser {
		return -1
	}
	setting, _ := os.ReadFile("/proc/sys/kernel/overflowuid")
	if uid, err := strconv.Atoi(strings.TrimSpace(string(setting))); err == nil {
		return uid
	}
	return usualID
})
