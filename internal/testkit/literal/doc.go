// Package literal transcribes the two papers as plainly as possible, one
// weight at a time. It is the oracle of the tests, the fuzz targets and the
// benchmarks, and shares no code with the machines that it checks.
package literal
