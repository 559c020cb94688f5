// Package timing holds only tests. They look for code whose running time depends
// on a secret, by the method of dudect: time it on a fixed secret and on random
// ones, and compare the two with Welch's t. docs/fuzzing.md has the command and
// the results.
package timing
