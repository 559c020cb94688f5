//go:build race || purego

package allocs

// The race detector makes pools drop buffers, and under purego ChaCha20-Poly1305
// allocates.
const othersAllocate = true
