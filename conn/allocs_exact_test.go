//go:build !race && !purego

package conn_test

const othersAllocate = false
