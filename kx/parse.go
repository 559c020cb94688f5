package kx

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/neuralkx/neuralkx/kx/tpm"
)

// Parse returns the agreement with the given name. These are the two neural
// kinds, with their defaults:
//
//	ppm:g=256,n=4
//	vvtpm:k=3,n=128,l=10,lanes=3,batch=512,rule=walk
//
// Parameters may be left out or come in any order. "tpm" and "cvtpm" are vvtpm
// with one and two lanes, and "vvtpm-wide" has the parameters of [WideVVTPM].
//
// "none" is [None]. "kem:" and the name of one of circl's schemes, as in
// kem:ML-KEM-1024 or kem:X-Wing, is [FromKEM] of that scheme.
//
// Letter case and spaces are ignored. Every error matches [ErrParameter].
func Parse(name string) (KeyAgreement, error) {
	if len(name) > maxNameBytes {
		return nil, fmt.Errorf("%w: a name has at most %d bytes", ErrParameter, maxNameBytes)
	}
	kind, list, _ := strings.Cut(strings.ToLower(strings.Join(strings.Fields(name), "")), ":")
	switch kind {
	case "ppm":
		p := defaultPPM
		if err := parseList(list, setters{"g": number(&p.G), "n": number(&p.N)}); err != nil {
			return nil, err
		}
		return newPPM(p)
	case "vvtpm":
		return parseVVTPM(list, defaultVVTPM, 0)
	case "vvtpm-wide":
		return parseVVTPM(list, wideVVTPM, 0)
	case "tpm":
		return parseVVTPM(list, defaultVVTPM, 1)
	case "cvtpm":
		return parseVVTPM(list, defaultVVTPM, 2)
	case "kem":
		return parseKEM(list)
	case "none":
		if list != "" {
			return nil, fmt.Errorf("%w: none has no parameters", ErrParameter)
		}
		return None(), nil
	}
	return nil, fmt.Errorf("%w: unknown agreement %q; use ppm, vvtpm, vvtpm-wide, tpm, cvtpm, kem or none, as in ppm:g=256,n=4 or kem:ML-KEM-1024", ErrParameter, kind)
}

// parseVVTPM changes p by the list. It insists on that many lanes, unless that is 0.
func parseVVTPM(list string, p tpm.Params, lanes int) (KeyAgreement, error) {
	if lanes != 0 {
		p.Lanes = lanes
	}
	err := parseList(list, setters{
		"k": number(&p.K), "n": number(&p.N), "l": number(&p.L),
		"lanes": number(&p.Lanes), "batch": number(&p.Batch),
		"rule": func(s string) (err error) {
			p.Rule, err = tpm.ParseRule(s)
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	if lanes != 0 && p.Lanes != lanes {
		return nil, fmt.Errorf("%w: tpm has one lane and cvtpm two; use vvtpm for lanes=%d", ErrParameter, p.Lanes)
	}
	return newVVTPM(p)
}

// setters store a parameter's value, by the parameter's name.
type setters map[string]func(value string) error

func number(p *int) func(string) error {
	return func(s string) error {
		n, err := strconv.ParseInt(s, 10, 32)
		if err != nil {
			return fmt.Errorf("%q is not a whole number below 2^31", s)
		}
		*p = int(n)
		return nil
	}
}

func parseList(list string, set setters) error {
	seen := map[string]bool{}
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(item, "=")
		if set[key] == nil {
			known := strings.Join(slices.Sorted(maps.Keys(set)), ", ")
			return fmt.Errorf("%w: %q is not NAME=VALUE with one of the names %s", ErrParameter, item, known)
		}
		if seen[key] {
			return fmt.Errorf("%w: %s is given twice", ErrParameter, key)
		}
		seen[key] = true
		if err := set[key](value); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrParameter, key, err)
		}
	}
	return nil
}
