package authseed

import (
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func spellings(key Key) []string {
	return []string{
		key.Encode(), strings.ToUpper(key.Encode()), grouped(key.Encode(), 4, " "), grouped(key.Encode(), 5, "-"),
		hex.EncodeToString(key.Bytes()), base64.StdEncoding.EncodeToString(key.Bytes()), base64.URLEncoding.EncodeToString(key.Bytes()),
	}
}

func TestKeyGluedToACommentIsAnError(t *testing.T) {
	live := testKey(1).Encode()
	for _, appended := range spellings(testKey(2)) {
		for _, last := range []string{
			live + " # laptop", live + "#db1", live + " # Bob's laptop (old)", live + " # clé", live + " # cl\xe9",
			live + " # laptop\ufeff", "# the office's keys.", "# " + live + " # laptop",
		} {
			for _, after := range []string{"", "\n", "\r\n", " # phone\n"} {
				_, err := ReadKeys(strings.NewReader(testKey(3).Encode() + "\n" + last + appended + after))
				at, ok := errors.AsType[*LineError](err)
				require.True(t, ok, last+appended+after)
				assert.Equal(t, 2, at.Line)
				assert.ErrorIs(t, err, ErrInvalidKey)
				assert.ErrorContains(t, err, "joined to the end of a comment")
				assert.NotContains(t, err.Error(), appended[20:30])
			}
		}
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		_, err := ReadKeys(strings.NewReader(utf16(t, order, unicode.UseBOM, live+" # laptop") + testKey(2).Encode() + "\n"))
		assert.ErrorIs(t, err, errGluedKey)
	}
}

func TestCommentsMayHoldKeysAndDigests(t *testing.T) {
	var comments []string
	for _, old := range spellings(testKey(2)) {
		for _, form := range []string{
			"%s", " %s", "#%s", "\t%s # laptop", "\ufeff%s", " revoked in May: %s", " was %s", "old:%s", " KEY=%s", " old\u00a0%s",
			` "%s"`, " (%s)", " %s (lost)", " old -> %s", " -%s", " ...%s", " https://vault.example/%s",
		} {
			comments = append(comments, fmt.Sprintf(form, old))
		}
	}
	long := sha512.Sum512(nil)
	comments = append(comments,
		fmt.Sprintf(" %x", long), fmt.Sprintf(" sha384:%x", long[:48]), fmt.Sprintf(" 0x%x", long[:32]),
		" ssh-rsa "+base64.StdEncoding.EncodeToString(append(long[:], long[:40]...)), " "+base64.StdEncoding.EncodeToString(long[:]),
		" keys begin with nkxsecret1", strings.Repeat("#", 200), strings.Repeat("-", 200), strings.Repeat("a", 200))
	live := testKey(1).Encode()
	for _, comment := range comments {
		for _, file := range []string{live + " #" + comment, "#" + comment + "\n" + live} {
			keys, err := ReadKeys(strings.NewReader(file))
			require.NoError(t, err, file)
			assert.Equal(t, []Key{testKey(1)}, keys)
		}
	}
	_, err := ReadKeys(strings.NewReader("# (old)" + testKey(2).Encode() + "\n#old-" + testKey(2).Encode() + "\n" + live))
	assert.NoError(t, err)
}
