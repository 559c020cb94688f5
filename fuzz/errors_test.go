package fuzz

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// requireClass checks that err matches one of the classes, cannot be taken for
// a clean end, and is safe to print, whatever input it quotes.
func requireClass(t *testing.T, err error, classes ...error) {
	t.Helper()
	require.Error(t, err)
	matches := func(class error) bool { return errors.Is(err, class) }
	require.True(t, slices.ContainsFunc(classes, matches), "%q is none of %q", err, classes)
	require.NotErrorIs(t, err, io.EOF)
	text := err.Error()
	require.True(t, utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl), "%q is not plain text", text)
}
