//go:build unix

package main

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// foreign prepares a run of a program other than nkx.
func foreign(t *testing.T, name string, args ...string) *process {
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("needs the program %s", name)
	}
	p := command(t, args...)
	p.Path, p.Args[0] = path, name
	return p
}

func TestPSKKeysOpenSSL(t *testing.T) {
	pair := newPSKPair(t)
	if version := foreign(t, "openssl", "version").start(); version.status() != 0 || !regexp.MustCompile(`^OpenSSL [3-9]`).MatchString(version.out.String()) {
		t.Skip("needs OpenSSL 3 or later")
	}
	exchange := func() (serverKey, clientKey string) {
		pair.addr = anyPort
		l, d := pair.listen("--format=hex"), pair.dial("--format=hex")
		return printedKey(l, 1), printedKey(d, 1)
	}
	serverKey, clientKey := exchange()
	_, laterKey := exchange()

	server := foreign(t, "openssl", "s_server", "-tls1_3", "-nocert", "-psk", serverKey, "-accept", anyPort, "-rev").start()
	addr := await(t, &server.out, `ACCEPT (\S+)\s`, 1)[1]
	connect := func(key string) *process {
		return foreign(t, "openssl", "s_client", "-tls1_3", "-psk", key, "-connect", addr,
			"-verify_return_error", "-no-CAfile", "-no-CApath", "-no-CAstore", "-ign_eof").feed("hello\nCLOSE\n").start()
	}

	wrong := connect(laterKey)
	require.NotZero(t, wrong.status())
	assert.NotContains(t, wrong.out.String(), "olleh")
	server.logs("binder does not verify")

	right := connect(clientKey)
	await(t, &right.out, "olleh", 1)
	assert.Contains(t, right.out.String(), "Reused, TLSv1.3")

	// The recipe's flags keep a server from showing a certificate in place of the key.
	impostor := httptest.NewUnstartedServer(http.NotFoundHandler())
	impostor.Config.ErrorLog = log.New(io.Discard, "", 0)
	impostor.StartTLS()
	defer impostor.Close()
	addr = impostor.Listener.Addr().String()
	refused := connect(clientKey)
	assert.NotZero(t, refused.status())
	assert.Contains(t, refused.log.String(), "certificate verify failed")
}
