package main

import (
	"fmt"
	"strconv"
	"strings"
)

// maxPoints bounds the combinations in a sweep.
const maxPoints = 1000

var errPoints = fmt.Errorf("the sweep has more than %d points, the limit", maxPoints)

// tidy drops what kx.Parse ignores.
func tidy(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), "")) }

// expandAgreement turns "ppm:g=128,256,n=2..4" into six names. An item without
// "=" adds to the list before it.
func expandAgreement(pattern string) ([]string, error) {
	kind, list, _ := strings.Cut(tidy(pattern), ":")
	var parameters []string
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		if last := len(parameters) - 1; last >= 0 && !strings.Contains(item, "=") {
			parameters[last] += "," + item
		} else {
			parameters = append(parameters, item)
		}
	}
	names := []string{kind + ":"}
	for _, parameter := range parameters {
		key, list, ok := strings.Cut(parameter, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not NAME=VALUE", parameter)
		}
		values, err := expandList(list)
		if err != nil {
			return nil, err
		}
		if len(names)*len(values) > maxPoints {
			return nil, errPoints
		}
		var longer []string
		for _, name := range names {
			for _, value := range values {
				longer = append(longer, name+key+"="+value+",")
			}
		}
		names = longer
	}
	return names, nil
}

// expandList splits a list and spells out its ranges.
func expandList(list string) (values []string, err error) {
	for item := range strings.SplitSeq(tidy(list), ",") {
		if !strings.Contains(item, "..") {
			values = append(values, item)
		} else if values, err = appendRange(values, item); err != nil {
			return nil, err
		}
		if len(values) > maxPoints {
			return nil, errPoints
		}
	}
	return values, nil
}

// appendRange takes FROM..TO, FROM..TO:STEP or FROM..TO:xFACTOR.
func appendRange(values []string, item string) ([]string, error) {
	bounds, by, stepped := strings.Cut(item, ":")
	if !stepped {
		by = "1"
	}
	by, multiply := strings.CutPrefix(by, "x")
	low, high, _ := strings.Cut(bounds, "..")
	from, errFrom := strconv.ParseUint(low, 10, 31)
	to, errTo := strconv.ParseUint(high, 10, 31)
	step, errStep := strconv.ParseUint(by, 10, 31)
	next := func(v uint64) uint64 { return v + step }
	if multiply {
		next = func(v uint64) uint64 { return v * step }
	}
	if errFrom != nil || errTo != nil || errStep != nil || from > to || next(from) <= from {
		return nil, fmt.Errorf("%q is not a rising range of whole numbers below 2^31, such as 2..8, 2..8:2 or 1..1000:x10", item)
	}
	for v := from; v <= to && len(values) <= maxPoints; v = next(v) {
		values = append(values, strconv.FormatUint(v, 10))
	}
	return values, nil
}

func expandNumbers(flag, list string) (numbers []int, err error) {
	values, err := expandList(list)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	for _, value := range values {
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%s: %q is not a whole number below 2^31", flag, value)
		}
		numbers = append(numbers, int(n))
	}
	return numbers, nil
}
