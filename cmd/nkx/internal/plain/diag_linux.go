package plain

import (
	"encoding/binary"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// These ask the kernel about another program's socket; see sock_diag(7), which
// has the layouts. Where that is forbidden, they get no answer.

const (
	anyState = ^uint32(0)
	noCookie = ^uint64(0)

	inetInodeOffset = 68 // in inet_diag_msg

	unixMessageBytes = 16 // of unix_diag_msg, which attributes follow
	unixShowPeer     = 0x04
	unixShowMemory   = 0x20
	unixAttrPeer     = 2
	unixAttrMemory   = 5
)

var native = binary.NativeEndian

// orphaned reports whether the TCP socket from one address to another exists,
// but no process has it open.
func orphaned(from, to *net.TCPAddr) bool {
	request := struct { // inet_diag_req_v2
		Family, Protocol, _, _ uint8
		States                 uint32
		FromPort, ToPort       [2]byte
		From, To               [16]byte
		_                      uint32
		Cookie                 uint64
	}{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: anyState, Cookie: noCookie}
	fromIP, toIP := from.IP, to.IP
	if fromIP.To4() != nil {
		request.Family, fromIP, toIP = unix.AF_INET, fromIP.To4(), toIP.To4()
	}
	copy(request.From[:], fromIP)
	copy(request.To[:], toIP)
	binary.BigEndian.PutUint16(request.FromPort[:], uint16(from.Port))
	binary.BigEndian.PutUint16(request.ToPort[:], uint16(to.Port))
	reply := ask(request)
	return len(reply) >= inetInodeOffset+4 && native.Uint32(reply[inetInodeOffset:]) == 0
}

// peerSendBuffer returns the SO_SNDBUF of the other side of a Unix socket, or 0.
func peerSendBuffer(fd int) int {
	var own unix.Stat_t
	if unix.Fstat(fd, &own) != nil {
		return 0
	}
	peer := unixAttribute(uint32(own.Ino), unixShowPeer, unixAttrPeer)
	if len(peer) < 4 {
		return 0
	}
	memory := unixAttribute(native.Uint32(peer), unixShowMemory, unixAttrMemory)
	if len(memory) < 4*(unix.SK_MEMINFO_SNDBUF+1) {
		return 0
	}
	return int(native.Uint32(memory[4*unix.SK_MEMINFO_SNDBUF:]))
}

func unixAttribute(inode, show uint32, kind uint16) []byte {
	reply := ask(struct { // unix_diag_req
		Family, _           uint8
		_                   uint16
		States, Inode, Show uint32
		Cookie              uint64
	}{Family: unix.AF_UNIX, States: anyState, Inode: inode, Show: show, Cookie: noCookie})
	for at := unixMessageBytes; at+unix.SizeofNlAttr <= len(reply); {
		size := int(native.Uint16(reply[at:]))
		if size < unix.SizeofNlAttr || at+size > len(reply) {
			break
		}
		if native.Uint16(reply[at+2:]) == kind {
			return reply[at+unix.SizeofNlAttr : at+size]
		}
		at += (size + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1)
	}
	return nil
}

// ask returns the body of the kernel's answer, or nil.
func ask(request any) []byte {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	buf := make([]byte, 512)
	n, _ := binary.Encode(buf, native, header) // both have a fixed size, which fits
	_, _ = binary.Encode(buf[n:], native, request)
	if _, err = unix.Write(fd, buf[:header.Len]); err != nil {
		return nil
	}
	if n, err = unix.Read(fd, buf); err != nil { // the kernel answers during the write
		return nil
	}
	messages, err := syscall.ParseNetlinkMessage(buf[:n])
	if err != nil || len(messages) != 1 || messages[0].Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return nil
	}
	return messages[0].Data
}
