package fuzz

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/cloudflare/circl/kem/schemes"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// FuzzNames compares kx.Parse with the documented grammar and limits.
func FuzzNames(f *testing.F) {
	for _, seed := range []string{
		"", "ppm", "tpm:", "cvtpm:lanes=2", "tpm:lanes=3", " PPM : N = 4 , G = 128 ", "ppm:g=4096,n=128",
		"ppm:g=4096,n=129", "ppm:g=8,n=5", "ppm:g=0", "ppm:g=+064,,n=1", "ppm:n=2,n=2", "ppm:g=4294967552", "ppm:k=2",
		"vvtpm:k=8,n=10000,l=127,lanes=64,batch=26,rule=antihebb", "vvtpm:k=8,n=10000,lanes=64,batch=27",
		"vvtpm:n=1,lanes=1,batch=262144,rule=hebb", "vvtpm:l=128", "vvtpm:l=-1",
		"vvtpm-wide", "VVTPM-wide:lanes=1", "kem:ML-KEM-768", " KEM: x-wing", "kem:", "kem:ML-KEM-769", "kem:\x1b[2J", "none", "None:", "none:n=1",
		"\x1b[2J", "ppm:\x1b[2J", "ppm:g=\x1b[2J", "vvtpm:rule=\x1b[2J", "ppm" + strings.Repeat(" ", 253),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		a, err := kx.Parse(name)
		want, ok := canonical(name)
		if !ok {
			requireClass(t, err, kx.ErrParameter)
			require.Nil(t, a)
			return
		}
		require.NoError(t, err)
		require.Equal(t, want, a.Name())
		require.NoError(t, kx.CheckName(want))

		again, err := kx.Parse(want)
		require.NoError(t, err)
		require.Equal(t, a, again)
		if a != kx.None() {
			stated := a.(interface{ Limits() kx.Limits }).Limits()
			require.Equal(t, stated, kx.LimitsOf(a), "its own limits are beyond the ceilings")
		}
	})
}

var parameter = regexp.MustCompile(`^(?:([a-z]+)=\+?0*([1-9][0-9]{0,6})|rule=(walk|hebb|antihebb))$`)

// squeeze drops the spaces and the letter case, which do not count in a name.
func squeeze(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// canonical is the name in full, if it is one.
func canonical(name string) (full string, ok bool) {
	if len(name) > 255 {
		return "", false
	}
	kind, list, _ := strings.Cut(squeeze(name), ":")
	if kind == "none" {
		return kind, list == ""
	}
	for _, scheme := range schemes.All() {
		if kind == "kem" && list == squeeze(scheme.Name()) {
			return "kem:" + scheme.Name(), true
		}
	}
	lanes, isTree := map[string]int64{"tpm": 1, "cvtpm": 2, "vvtpm": 3, "vvtpm-wide": 20}[kind]
	v, rule := map[string]int64{"g": 256, "n": 4}, "walk"
	if isTree {
		v = map[string]int64{"k": 3, "n": 128, "l": 10, "lanes": lanes, "batch": 512}
	}
	if kind == "vvtpm-wide" {
		v["n"], v["l"], v["batch"] = 256, 7, 192
	}
	ok = isTree || kind == "ppm"

	given := map[string]bool{}
	for item := range strings.SplitSeq(list, ",") {
		m := parameter.FindStringSubmatch(item)
		switch {
		case item == "":
			continue
		case m == nil || given[m[1]]:
			return "", false
		case m[3] != "" && isTree:
			rule = m[3]
		case v[m[1]] != 0:
			v[m[1]] = must(strconv.ParseInt(m[2], 10, 64))
		default:
			return "", false
		}
		given[m[1]] = true
	}

	if !isTree {
		g, n := v["g"], v["n"]
		return fmt.Sprintf("ppm:g=%d,n=%d", g, n), ok && g <= ppm.MaxG && 2*n <= g && g*n <= ppm.MaxWork
	}
	outputs := v["lanes"] * v["batch"]
	return fmt.Sprintf("vvtpm:k=%d,n=%d,l=%d,lanes=%d,batch=%d,rule=%s", v["k"], v["n"], v["l"], v["lanes"], v["batch"], rule),
		ok && (strings.HasPrefix(kind, "vvtpm") || v["lanes"] == lanes) &&
			v["k"] <= tpm.MaxK && v["n"] <= tpm.MaxN && v["l"] <= tpm.MaxL && v["lanes"] <= tpm.MaxLanes &&
			outputs <= tpm.MaxOutputs && outputs*v["k"]*((v["n"]+7)/8) <= tpm.MaxInputBytes
}
