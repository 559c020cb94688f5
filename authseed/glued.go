package authseed

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

var errGluedKey = fmt.Errorf("%w: a key is joined to the end of a comment, as when it is appended to a file whose "+
	"last line has no line ending; give the key a line of its own, or put a space before it to leave it commented out", ErrInvalidKey)

// These are what the bytes of textPrefix read as, once appended to a file in UTF-16.
const (
	prefixAsUTF16LE = "\u6b6e\u7378\u6365\u6572\u3174"
	prefixAsUTF16BE = "\u6e6b\u7873\u6563\u7265\u7431"
)

// hasGluedKey reports whether a comment ends in a key that was appended to it by
// accident, as in "# laptopnkxsecret1...". The key may have its own comment
// after it. A key that was commented out on purpose follows a space, the "#"
// itself, or a mark such as ":" or "=".
//
// afterKey says that the comment follows a key on its line.
func hasGluedKey(comment string, afterKey bool) bool {
	if len(comment) <= base64Length {
		return false
	}
	if strings.Contains(comment, prefixAsUTF16LE) || strings.Contains(comment, prefixAsUTF16BE) {
		return true
	}
	wordEndings := ".!?"
	if afterKey {
		wordEndings += ")]_-@" // on a line of their own these may end a label: "# (old)nkxsecret1..."
	}
	for part := range strings.SplitSeq(comment, "#") {
		if len(part) <= base64Length {
			continue
		}
		before := beforeFinalKey(strings.TrimRightFunc(part, invisible))
		before = strings.TrimRightFunc(before, func(r rune) bool { return zeroWidth(r) || strings.ContainsRune(wordEndings, r) })
		last, size := utf8.DecodeLastRuneInString(before)
		latin1 := last == utf8.RuneError && size > 0
		if latin1 || unicode.In(last, unicode.Letter, unicode.Mark, unicode.Number) {
			return true
		}
	}
	return false
}

// beforeFinalKey returns what precedes the key that text ends in, or "" if it
// ends in none.
func beforeFinalKey(text string) string {
	start := len(text)
	for count := 0; start > 0 && count < len(textPrefix)+textDigits; {
		r, size := utf8.DecodeLastRuneInString(text[:start])
		start -= size
		if !separator(r) {
			count++
		}
	}
	if own := ungroup(text[start:]); strings.HasPrefix(own, textPrefix) && isKey(own) {
		return text[:start]
	}

	// Hex and base64 have no checksum, and the end of a digest or a public key
	// reads as a key too. Such words are told apart by their length.
	word := text[strings.LastIndexAny(text, " \t")+1:]
	if isDigest(word) {
		return ""
	}
	for _, length := range []int{hexLength, base64Length} {
		glued := len(word) - length
		if glued > 0 && utf8.RuneCountInString(word[:glued]) <= maxName && isKey(word[glued:]) {
			return text[:len(text)-length]
		}
	}
	return ""
}

func isKey(text string) bool {
	_, err := ParseKey(text)
	return err == nil
}

// isDigest reports whether word, after any label such as "sha384:" or "0x", is
// hex with the length of a SHA-2 digest of 256 bits or more.
func isDigest(word string) bool {
	word = strings.TrimPrefix(word[strings.LastIndexAny(word, ":=")+1:], "0x")
	b, err := hex.DecodeString(word)
	return err == nil && (len(b) == 32 || len(b) == 48 || len(b) == 64)
}
