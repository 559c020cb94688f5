// Package bench times each public interface beside its peers and its floor.
// Only ratios within one run mean anything:
//
//	go test -bench . -count 10 ./bench | benchstat -col /impl -
//
// docs/performance.md has the current figures.
package bench
