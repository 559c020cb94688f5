package authseed

import (
	"crypto/subtle"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/neuralkx/neuralkx/kdf"
)

const (
	textFamily = "nkxsecret"      // for people and secret scanners to recognise
	textPrefix = textFamily + "1" // with the format's version
	textDigits = 64               // of base32: the key and 8 bytes of checksum
	maxText    = 1024

	hexLength    = 2 * KeySize
	base64Length = 44
)

// lowerBase32 has no spare bits to go unchecked, as 40 bytes fill 64 digits.
var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Encode returns the secret as text that [ParseKey] reads: "nkxsecret1" and 64
// letters and digits, which include a checksum. The zero Key gives "".
func (k Key) Encode() string {
	if k.IsZero() {
		return ""
	}
	secret := k.Bytes()
	early := kdf.NewEarly(secret)
	defer early.Erase()
	sum := early.KeyChecksum()
	return textPrefix + lowerBase32.EncodeToString(append(secret, sum[:]...))
}

// ParseKey reads one key: the text of [Key.Encode] in either letter case, 64
// hex digits, or 32 bytes in base64 with its closing "=". Space around it is
// ignored. The first form, which has a checksum, may also be grouped by spaces
// or dashes. Anything else, passphrases above all, gives an error that matches
// [ErrInvalidKey].
func ParseKey(text string) (Key, error) {
	text = strings.TrimFunc(text, invisible)
	if len(text) > maxText {
		return Key{}, invalid("it is over %d bytes long", maxText)
	}
	if own := ungroup(text); strings.HasPrefix(own, textFamily) {
		return parseOwn(own)
	}
	if b, err := hex.DecodeString(text); err == nil && len(b) > 0 {
		return NewKey(b)
	}
	if strings.HasSuffix(text, "=") {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			if b, err := encoding.Strict().DecodeString(text); err == nil {
				return NewKey(b)
			}
		}
	}
	return Key{}, invalid("%s", diagnose(text))
}

// invisible also covers byte-order marks, which joining two files leaves at
// the start of a line, and the zero-width spaces of pasted text.
func invisible(r rune) bool { return unicode.IsSpace(r) || zeroWidth(r) }

func zeroWidth(r rune) bool { return r >= utf8.RuneSelf && unicode.Is(unicode.Cf, r) }

// separator covers spaces and dashes, including those that word processors
// substitute.
func separator(r rune) bool { return invisible(r) || unicode.Is(unicode.Dash, r) }

// ungroup puts text in lower case, and drops its separators.
func ungroup(text string) string {
	i := 0
	for i < len(text) && lowerOrDigit[text[i]] {
		i++
	}
	return text[:i] + strings.Map(func(r rune) rune {
		if separator(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text[i:])
}

// lowerOrDigit marks the bytes that ungroup passes unchanged. Comparing ranges
// would mispredict a branch at every few characters of a key.
var lowerOrDigit = func() (table [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyz0123456789" {
		table[c] = true
	}
	return table
}()

func parseOwn(text string) (Key, error) {
	digits, ok := strings.CutPrefix(text, textPrefix)
	if !ok {
		return Key{}, invalid("it is mistyped, or in the format of a later release")
	}
	if n := utf8.RuneCountInString(digits); n != textDigits {
		return Key{}, invalid("it has %d characters, not %d; copy the whole key, alone on its line",
			len(textPrefix)+n, len(textPrefix)+textDigits)
	}
	var buffer [textDigits]byte
	if b, err := lowerBase32.AppendDecode(buffer[:0], []byte(digits)); err == nil && len(b) > KeySize {
		secret := b[:KeySize]
		early := kdf.NewEarly(secret)
		defer early.Erase()
		if sum := early.KeyChecksum(); subtle.ConstantTimeCompare(sum[:], b[KeySize:]) == 1 {
			if err := checkSecret(secret); err != nil {
				return Key{}, err
			}
			return keyWithID(secret, early.KeyID()), nil
		}
	}
	return Key{}, invalid("its checksum fails, so a character is wrong; copy it again")
}

// diagnose says why text is in none of the forms.
func diagnose(text string) string {
	first, _ := utf8.DecodeRuneInString(text)
	switch {
	case text == "":
		return "it is empty"
	case strings.ContainsAny(text, "\x00\ufffd"):
		return "it is binary data, or text in mixed or unmarked encodings; save it as UTF-8"
	case strings.Contains(text, "\x1b"):
		return "it holds a terminal's colour codes; remove them"
	case strings.ContainsRune(`"'“‘`, first):
		return "it is in quotation marks; remove them"
	case strings.Trim(text, "0123456789abcdefABCDEF") == "":
		return "it has an odd number of hex digits, not 64"
	case len(text) == base64.RawStdEncoding.EncodedLen(KeySize) && !strings.ContainsAny(text, " ="):
		return `it is a passphrase, or base64 that has lost its closing "="`
	}
	return "it is not one nkxsecret key, 64 hex digits or 32 bytes in base64, and a passphrase is too easily guessed"
}
