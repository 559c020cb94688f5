package report

import (
	"regexp"
	"strings"
	"unicode"
)

const gap = `[\s\p{Pd}]*`

// keyText matches each form of a key. Ours may be grouped by spaces or dashes.
var keyText = `(?i)` + strings.Join(strings.Split("nkxsecret", ""), gap) + `(?:` + gap + `\w){8,}|[0-9a-f]{64,}|[a-z0-9+/_-]{43,}=`

// Harmless hides a key that was typed in place of some argument, and keeps
// control characters from the terminal.
func Harmless(message string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, regexp.MustCompile(keyText).ReplaceAllString(message, "[hidden: looks like a key]"))
}
