//go:build !race && !purego

package allocs

const othersAllocate = false
