package main

import (
	"encoding/base64"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/neuralkx/neuralkx/authseed"
)

// powerShell returns text as Windows PowerShell saves it.
func powerShell(t *testing.T, text string) string {
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	require.NoError(t, err)
	return saved
}

func fileText(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	a, b := authseed.Generate(), authseed.Generate()
	plain := keyLines(a, b)
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	for name, text := range map[string]string{
		"CRLF":            crlf,
		"no last newline": strings.TrimSpace(plain),
		"blank lines":     "\n \n" + strings.ReplaceAll(plain, "\n", "\n\t\n"),
		"comments":        "# keys\n" + strings.ReplaceAll(plain, "\n", " # a laptop\n"),
		"byte-order mark": "\ufeff" + plain,
		"PowerShell":      powerShell(t, plain),
	} {
		p := run(t, "keyid", writeFile(t, text))
		assert.Zero(t, p.status(), name)
		assert.Equal(t, a.ID().String()+"\n"+b.ID().String()+"\n", p.out.String(), name)
		assert.Empty(t, p.log.String(), name)
	}
}

func TestKeysFromOtherTools(t *testing.T) {
	t.Parallel()
	key := authseed.Generate()
	server := listen(t, anyPort)
	for _, text := range []string{
		hex.EncodeToString(key.Bytes()),                // openssl rand -hex 32
		base64.StdEncoding.EncodeToString(key.Bytes()), // openssl rand -base64 32, wg genpsk
	} {
		command(t, "dial", "--key", writeFile(t, text+"\n"), server.addr).feed("hello").start()
		expectEnd(t, server.acceptChannel(key), "hello")
	}
}

func mistyped(key authseed.Key) string {
	text := []byte(key.Encode())
	if text[30] == 'a' {
		text[30] = 'b'
	} else {
		text[30] = 'a'
	}
	return string(text)
}

func TestBadKeyFilesAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	key := authseed.Generate()
	for _, bad := range []string{"", "correct horse battery staple", hex.EncodeToString(key.Bytes()[:16]), mistyped(key)} {
		file, want := writeFile(t, ""), ": authseed: no key"
		if bad != "" {
			file, want = writeFile(t, "# keys\n"+keyLines(key)+bad+"\n"), ": line 3: "
		}
		for _, args := range [][]string{
			{"keyid"},
			{"listen", anyPort, "--key"},
			{"dial", "1", "--key"},
			{"tunnel", "server", "--listen", anyPort, "--to", "1", "--key"},
			{"tunnel", "client", "--listen", anyPort, "--to", "1", "--key"},
		} {
			p := run(t, append(args, file)...)
			assert.Equal(t, exitUsage, p.status())
			assert.Contains(t, p.log.String(), file+want)
			assert.Contains(t, p.log.String(), "nkx keygen")
			assert.NotContains(t, p.log.String(), "listening")
			assert.Empty(t, p.out.String())
			if bad != "" {
				assert.NotContains(t, p.log.String(), bad[len(bad)-12:])
			}
		}
	}
}

func TestKeyOnTheCommandLineIsNotRepeated(t *testing.T) {
	t.Parallel()
	key, file := newKey(t)
	hidden := func(secret string, args ...string) {
		p := run(t, args...)
		assert.Equal(t, exitUsage, p.status(), args)
		assert.NotContains(t, p.log.String()+p.out.String(), secret[len(secret)-12:], args)
	}
	inBase64 := "A" + base64.StdEncoding.EncodeToString(key.Bytes())[1:]
	for _, secret := range []string{key.Encode(), mistyped(key), hex.EncodeToString(key.Bytes()), inBase64} {
		hidden(secret, "dial", "--key", secret, "1")
		hidden(secret, "dial", "--key", file, secret)
		hidden(secret, "dial", "--key", file, "1", "--timeout="+secret)
		hidden(secret, "keyid", secret)
		hidden(secret, "keys", "add", file, secret)
		hidden(secret, "keys", "add", file, "ann", "--from", secret)
		hidden(secret, "keys", "add", secret, "ann")
		hidden(secret, "keys", "remove", file, secret)
		hidden(secret, secret)
	}
	for _, secret := range []string{"correct horse battery staple", hex.EncodeToString(key.Bytes()[:16]), "/" + inBase64[1:40], "# mine\n" + key.Encode()} {
		hidden(secret, "dial", "--key", secret, "1")
	}

	missing := filepath.Join(t.TempDir(), "missing")
	assert.Contains(t, run(t, "keyid", missing).log.String(), "no key file "+missing)
}

func TestKeygen(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "new.key")
	p := run(t, "keygen", "-o", file)
	require.Zero(t, p.status())
	keys, err := authseed.ReadKeyFile(file)
	require.NoError(t, err)
	assert.Equal(t, "key ID: "+keys[0].ID().String()+"\n", p.log.String())
	assert.Empty(t, p.out.String())

	p = run(t, "keygen", "-o", file)
	assert.Equal(t, exitFailure, p.status())
	assert.Contains(t, p.log.String(), "exists")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, keyLines(keys[0]), string(text))

	printed, err := authseed.ParseKey(run(t, "keygen").out.String())
	require.NoError(t, err)
	assert.NotEqual(t, keys[0], printed)
}
