//go:build race || purego

package conn_test

// The race detector makes pools drop buffers, and under purego ChaCha20-Poly1305
// allocates.
const othersAllocate = true
