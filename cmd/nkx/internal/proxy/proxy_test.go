package proxy

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
)

// accept sends text from 127.0.0.1 to a listener with the given trust.
func accept(t *testing.T, trusted, text string) net.Conn {
	trust, err := ParseTrust([]string{"unix", trusted})
	require.NoError(t, err)
	l := loopback.Listen(t)
	relay := loopback.Dial(t, l)
	io.WriteString(relay, text)
	relay.Close()
	c, err := trust.Listener(l).Accept()
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

const (
	signature = "\r\n\r\n\x00\r\nQUIT\n"
	version1  = "PROXY TCP4 192.0.2.7 192.0.2.1 4660 7000\r\n"
	version2  = signature + "\x21\x11\x00\x0c" + "\xc0\x00\x02\x07" + "\xc0\x00\x02\x01" + "\x12\x34\x1b\x58"
)

func TestHeadersOfTrustedRelays(t *testing.T) {
	data := string(make([]byte, 3*headerBytes))
	for header, peer := range map[string]string{
		version1: "192.0.2.7:4660", version2: "192.0.2.7:4660",
		"PROXY UNKNOWN\r\n": "127.0.0.1:", signature + "\x20\x00\x00\x00": "127.0.0.1:",
	} {
		c := accept(t, "127.0.0.0/8", header+data)
		assert.Contains(t, c.RemoteAddr().String(), peer)
		got, err := io.ReadAll(c)
		assert.NoError(t, err)
		assert.Equal(t, data, string(got))
	}
}

func TestAnybodyElsesHeaderIsNotBelieved(t *testing.T) {
	c := accept(t, "127.0.0.2", version1)
	assert.Contains(t, c.RemoteAddr().String(), "127.0.0.1:")
	got, _ := io.ReadAll(c)
	assert.Equal(t, version1, string(got))
}

func TestTrustedRelayMustSendAHeader(t *testing.T) {
	for _, text := range []string{"hello", "PROXY TCP4 nonsense\r\n", version2[:20]} {
		_, err := io.ReadAll(accept(t, "127.0.0.1", text))
		assert.ErrorIs(t, err, ErrHeader)
	}
	_, err := accept(t, "127.0.0.1", "").Read(make([]byte, 1))
	assert.Equal(t, io.EOF, err, "a health check")
}
