package main

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// reflectPackets makes the far end of a TUN device a mirror of this machine, at
// the given round trip. Each IPv4 packet comes back after half of that time with
// its two addresses swapped, which changes no checksum. Unlike a delaying proxy,
// this holds up TCP's own handshake and acknowledgements too.
func reflectPackets(device string, roundTrip time.Duration) error {
	tun, err := openTUN(device)
	if err != nil {
		return err
	}
	type packet struct {
		bytes []byte
		due   time.Time
	}
	inFlight := make(chan packet, 4096)
	go func() {
		for p := range inFlight {
			time.Sleep(time.Until(p.due))
			_, _ = tun.Write(p.bytes) // a link may lose a packet
		}
	}()
	for buf := make([]byte, 1<<16); ; {
		n, err := tun.Read(buf)
		if err != nil {
			return err
		}
		if p := buf[:n]; n >= 20 && p[0]>>4 == 4 {
			inFlight <- packet{slices.Concat(p[:12], p[16:20], p[12:16], p[20:]), time.Now().Add(roundTrip / 2)}
		}
	}
}

func openTUN(device string) (*os.File, error) {
	request, err := unix.NewIfreq(device)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open /dev/net/tun", err)
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, os.NewSyscallError("attach to "+device, err)
	}
	return os.NewFile(uintptr(fd), device), nil
}
