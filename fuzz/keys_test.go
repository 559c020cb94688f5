package fuzz

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
)

func testKey(n byte) authseed.Key { return must(authseed.NewKey(noise(authseed.KeySize, 'k', n))) }

// spellings are the texts of a key. The first two may be in either letter case.
func spellings(k authseed.Key) []string {
	b := k.Bytes()
	return []string{k.Encode(), hex.EncodeToString(b), base64.StdEncoding.EncodeToString(b), base64.URLEncoding.EncodeToString(b)}
}

// FuzzKeys reads its input as one key and as a key file.
func FuzzKeys(f *testing.F) {
	known := spellings(testKey(0))
	file := "# keys\r\n" + known[0] + " # first\r\r" + known[1] + "\u2028#\u0085\t" + testKey(1).Encode()
	for _, seed := range slices.Concat(known, []string{
		"", "#", "correct horse battery staple", strings.Repeat("0", 64), `"` + known[0] + `"`,
		strings.ToUpper(known[0]), "\ufeff " + known[1] + "\u200b", known[0][:73] + "a", known[0][:73],
		"nkxsecret2" + known[0][10:], known[1][:62], known[2][:43], known[0] + " " + known[0],
		known[0][:14] + " - " + known[0][14:], known[0] + " # laptop" + known[1],
		file, file + "\n\n" + known[2][1:], string(encodeUTF16(file, binary.LittleEndian)),
	}) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		key, parseErr := authseed.ParseKey(text)
		if parseErr == nil {
			requireSpells(t, text, key)
		} else {
			requireClass(t, parseErr, authseed.ErrInvalidKey)
			require.True(t, key.IsZero())
		}

		got := readFile(t, []byte(text))
		if utf8.ValidString(text) {
			require.Equal(t, modelFile(text), got)
			require.Equal(t, got, readFile(t, encodeUTF16(text, binary.LittleEndian)))
			require.Equal(t, got, readFile(t, encodeUTF16(text, binary.BigEndian)))
		}

		_, fileErr := authseed.ReadKeys(strings.NewReader(text))
		if err := errors.Join(parseErr, fileErr); err != nil {
			said := err.Error()
			for _, secret := range known {
				for part := range slices.Chunk([]byte(secret[10:40]), 6) {
					require.False(t, strings.Contains(said, string(part)), "an error quotes a key: %s", said)
				}
			}
		}
	})
}

func blank(r rune) bool { return unicode.In(r, unicode.White_Space, unicode.Cf) }

// requireSpells shows that no typing error gave another key.
func requireSpells(t *testing.T, text string, key authseed.Key) {
	require.NotEqual(t, make([]byte, authseed.KeySize), key.Bytes())
	text = strings.TrimFunc(text, blank)
	unwrapped := strings.NewReplacer("\r", "", "\n", "").Replace(text) // as base64 may be wrapped
	ungrouped := strings.Join(strings.FieldsFunc(text, func(r rune) bool { return blank(r) || unicode.Is(unicode.Dash, r) }), "")
	all := spellings(key)
	require.True(t, all[0] == strings.ToLower(ungrouped) || slices.Contains(all[:2], strings.ToLower(text)) || slices.Contains(all[2:], unwrapped),
		"%q is none of %q", text, all)
	for _, s := range all {
		again, err := authseed.ParseKey(s)
		require.NoError(t, err)
		require.True(t, again == key)
	}
}

// A keyFile has keys, or a bad line, or neither.
type keyFile struct {
	keys    []authseed.KeyID
	badLine int
}

func readFile(t *testing.T, file []byte) (got keyFile) {
	keys, err := authseed.ReadKeys(iotest.HalfReader(bytes.NewReader(file)))
	require.Equal(t, err == nil, len(keys) > 0)
	for _, k := range keys {
		got.keys = append(got.keys, k.ID())
	}
	if line, ok := errors.AsType[*authseed.LineError](err); ok {
		requireClass(t, err, authseed.ErrInvalidKey)
		got.badLine = line.Line
	} else if err != nil {
		requireClass(t, err, authseed.ErrNoKeys)
	}
	return got
}

var lineEnd = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// refusedForItsComment leaves it to package authseed, which has its own tests of
// that, to say which comments have a key glued to them. The model still checks
// that the rest of the file has no bearing on it.
func refusedForItsComment(line string) bool {
	_, err := authseed.ReadKeys(strings.NewReader(line))
	return strings.Contains(line, "#") && err != nil && strings.Contains(err.Error(), "joined to the end of a comment")
}

func modelFile(text string) (want keyFile) {
	for i, line := range lineEnd.Split(text, -1) {
		if refusedForItsComment(line) {
			return keyFile{badLine: i + 1}
		}
		line = strings.Split(line, "#")[0]
		if key, err := authseed.ParseKey(line); err == nil {
			want.keys = append(want.keys, key.ID())
		} else if strings.TrimFunc(line, blank) != "" {
			return keyFile{badLine: i + 1}
		}
	}
	return want
}

func encodeUTF16(text string, order binary.AppendByteOrder) (b []byte) {
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		b = order.AppendUint16(b, unit)
	}
	return b
}
