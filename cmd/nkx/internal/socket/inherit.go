package socket

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/coreos/go-systemd/v22/activation"
)

// A passedSocket is a listening socket from the service manager. Its file stays
// open, so that a reload can drop a tunnel and a later one bring it back.
type passedSocket struct {
	file    *os.File
	addr    net.Addr
	claimed atomic.Bool
}

var passedSockets = sync.OnceValue(func() (all []*passedSocket) {
	for _, f := range activation.Files(true) {
		if l, err := net.FileListener(f); err == nil {
			all = append(all, &passedSocket{file: f, addr: l.Addr()})
			l.Close()
		}
	}
	return all
})

// Activated reports whether a service manager passed listening sockets to this
// process.
func Activated() bool { return len(passedSockets()) > 0 }

// Unclaimed returns the addresses of those that have not been opened.
func Unclaimed() (addrs []net.Addr) {
	for _, s := range passedSockets() {
		if !s.claimed.Load() {
			addrs = append(addrs, s.addr)
		}
	}
	return addrs
}

// inherit returns nil if the service manager passed no socket for a.
func inherit(a Addr) (listener, error) {
	for _, s := range passedSockets() {
		if a.names(s.addr) {
			s.claimed.Store(true)
			l, err := net.FileListener(s.file)
			if err != nil {
				return nil, err
			}
			return l.(listener), nil
		}
	}
	return nil, nil
}

// names reports whether a is the address of a listener. All the ways to write
// "every interface" count as one. Loopback is never among them, so that a socket
// unit cannot expose what was meant to be local.
func (a Addr) names(bound net.Addr) bool {
	tcp, isTCP := bound.(*net.TCPAddr)
	if a.network == "unix" || !isTCP {
		return a.network == bound.Network() && samePath(a.address, bound.String())
	}
	host, port, _ := net.SplitHostPort(a.address)
	ip := tcp.AddrPort().Addr().Unmap()
	return port == strconv.Itoa(tcp.Port) && slices.ContainsFunc(resolve(host), func(wanted netip.Addr) bool {
		return wanted == ip || wanted.IsUnspecified() && ip.IsUnspecified()
	})
}
